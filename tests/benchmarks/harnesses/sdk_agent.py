"""An agent on the OpenAI Agents SDK that knows of no harness. Its context is the folder to work in."""

from pathlib import Path

from agents import Agent, OpenAIChatCompletionsModel, RunContextWrapper, function_tool
from openai import AsyncOpenAI


@function_tool
def read_file(run: RunContextWrapper[Path], path: str) -> str:
    """Read a file."""
    return (run.context / path).read_text()


@function_tool
def write_file(run: RunContextWrapper[Path], path: str, content: str) -> str:
    """Write a file."""
    (run.context / path).write_text(content)
    return "ok"


agent = Agent("editor", model=OpenAIChatCompletionsModel("stand-in", AsyncOpenAI()), tools=[read_file, write_file])

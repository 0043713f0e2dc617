"""The workload in Inspect AI, tuned: aiohttp as the transport, no display, no sandbox and no live log."""

from contextvars import ContextVar

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import solver
from inspect_ai.tool import tool
from openai import DefaultAioHttpClient
from workload import MODEL, PROMPT, arguments, is_fixed, workspace

current_folder = ContextVar("current_folder")


@tool
def read_file():
    async def execute(path: str) -> str:
        """Read a file.

        Args:
            path: The file's path.
        """
        return (current_folder.get() / path).read_text()

    return execute


@tool
def write_file():
    async def execute(path: str, content: str) -> str:
        """Write a file.

        Args:
            path: The file's path.
            content: Its new text.
        """
        (current_folder.get() / path).write_text(content)
        return "ok"

    return execute


@solver
def own_agent():
    tools = [read_file(), write_file()]

    async def solve(state, generate):
        with workspace() as folder:
            current_folder.set(folder)
            state.tools = tools
            state = await generate(state)
            state.store.set("is_fixed", is_fixed(folder))
        return state

    return solve


@solver
def sdk_agent():
    from agents import Runner
    from sdk_agent import agent

    async def solve(state, generate):
        with workspace() as folder:
            await Runner.run(agent, state.input_text, context=folder)
            state.store.set("is_fixed", is_fixed(folder))
        return state

    return solve


@scorer(metrics=[accuracy()])
def fixed():
    async def score(state, target):
        return Score(value=state.store.get("is_fixed"))

    return score


def main(options):
    samples = [Sample(PROMPT, id=number) for number in range(1, options.trials + 1)]
    task = inspect_ai.Task(samples, solver=sdk_agent() if options.sdk else own_agent(), scorer=fixed())
    model = get_model(
        f"openai-api/loopback/{MODEL}", base_url=options.url, api_key="none", http_client=DefaultAioHttpClient()
    )
    (log,) = inspect_ai.eval(
        task,
        model=model,
        max_samples=options.concurrency,
        max_connections=options.concurrency,
        display="none",
        score_display=False,
        log_realtime=False,
        log_header_only=True,
        ctl_server=False,
    )
    assert log.status == "success", log.error
    (scores,) = log.results.scores
    print(round(scores.metrics["accuracy"].value * log.results.completed_samples), "passed")


if __name__ == "__main__":
    main(arguments())

"""The workload in pydantic-evals, tuned: aiohttp as the transport, and no progress bar. It stores its report."""

from pathlib import Path

from pydantic_evals import Case, Dataset, increment_eval_metric
from pydantic_evals.evaluators import EqualsExpected
from pydantic_evals.reporting import EvaluationReportAdapter
from workload import MODEL, PROMPT, arguments, is_fixed, workspace


def own_agent(url):
    from openai import AsyncOpenAI, DefaultAioHttpClient
    from pydantic_ai import Agent, RunContext
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    client = AsyncOpenAI(base_url=url, api_key="none", http_client=DefaultAioHttpClient())
    agent = Agent(OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client)), deps_type=Path)

    @agent.tool
    async def read_file(run: RunContext[Path], path: str) -> str:
        """Read a file."""
        return (run.deps / path).read_text()

    @agent.tool
    async def write_file(run: RunContext[Path], path: str, content: str) -> str:
        """Write a file."""
        (run.deps / path).write_text(content)
        return "ok"

    async def tokens_of_run(prompt, folder):
        return (await agent.run(prompt, deps=folder)).usage.total_tokens

    return tokens_of_run


def sdk_agent():
    from agents import Runner
    from sdk_agent import agent

    async def tokens_of_run(prompt, folder):
        return (await Runner.run(agent, prompt, context=folder)).context_wrapper.usage.total_tokens

    return tokens_of_run


def main(options):
    tokens_of_run = sdk_agent() if options.sdk else own_agent(options.url)

    async def task(prompt):
        with workspace() as folder:
            increment_eval_metric("tokens", await tokens_of_run(prompt, folder))
            return is_fixed(folder)

    dataset = Dataset(name="typo", cases=[Case(inputs=PROMPT, expected_output=True)], evaluators=[EqualsExpected()])
    report = dataset.evaluate_sync(task, repeat=options.trials, max_concurrency=options.concurrency, progress=False)
    Path("report.json").write_bytes(EvaluationReportAdapter.dump_json(report))
    assert not report.failures, report.failures[0].error_stacktrace
    print(sum(case.assertions["EqualsExpected"].value for case in report.cases), "passed")


if __name__ == "__main__":
    main(arguments())

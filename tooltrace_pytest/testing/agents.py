"""The kits for agents and for listed models."""

from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import urlsplit

import pytest

from tooltrace_pytest.api.agents import Agent
from tooltrace_pytest.api.errors import AgentError, ToolTraceError
from tooltrace_pytest.api.plugins import CAPABILITIES, ModelInfo
from tooltrace_pytest.host.addresses import is_loopback
from tooltrace_pytest.testing.harness import Kit, KitHarness, KitTrial, expect, fail
from tooltrace_pytest.trial.agents import as_agent

_REFERENCE = {"scripted_script": [{"tool": "write_file", "args": {"path": "answer.txt", "content": "42"}}]}


class AgentKit(Kit):
    """The agent need not solve anything: it must end its trials cleanly, and do what it declares.

    It runs five trials, so give it a `config` that costs nothing.
    """

    _kind = "agents"
    config: ClassVar[Mapping[str, Any]] = {}
    task: ClassVar[Mapping[str, Any]] = {}
    """Fields that replace those of the kit's task, which is to write 42 to answer.txt."""

    def test_it_ends_a_task_cleanly_and_does_what_it_declares(self, _harness: KitHarness) -> None:
        agent = self._agent(_harness)
        declared = agent.capabilities or ()
        for each in declared:
            expect(each in CAPABILITIES, f"it declares the unknown capability {each!r}; use {', '.join(CAPABILITIES)}")
        (ran,) = self._run(_harness, agent, {})
        result = ran.result
        expect(not ran.error, f"it must end a plain task without an error: {ran.error}")
        expect(result.finish_reason == "finished", f"it must stop by itself, but ended with {result.finish_reason}")
        if "tool_calls" in declared:
            expect(result.tool_calls, "it declares tool_calls, but made none; call tools through the trial")
        if "usage" in declared:
            tokens = result.usage.tokens and result.usage.tokens.total_tokens
            expect(tokens, "it declares usage, but reported no tokens; use trial.record_turn, or usage_delta")

    def test_it_survives_failing_tools(self, _harness: KitHarness) -> None:
        agent, tools = self._agent(_harness), _harness.task(**self.task).allowed_tools
        failures = [{"kind": "tool_failure", "params": {"tool": tool, "every": True}} for tool in tools]
        (ran,) = self._run(_harness, agent, {"perturbations": failures})
        expect(not ran.error, f"it must not crash when a tool fails; check `ok`: {ran.error}")

    def test_a_step_limit_does_not_break_it(self, _harness: KitHarness) -> None:
        (ran,) = self._run(_harness, self._agent(_harness), {"max_steps": 1})
        expect(not ran.error, f"it must let the engine end it at a limit: {ran.error}")

    def test_trials_at_once_stay_apart(self, _harness: KitHarness) -> None:
        agent = self._agent(_harness)
        objective, marks = _harness.task(**self.task).objective, ("mark-amber", "mark-birch")
        both = self._run(_harness, agent, *({"objective": f"{objective} ({mark})"} for mark in marks))
        for ran, others in zip(both, reversed(marks), strict=True):
            expect(not ran.error, f"one instance must serve two trials at once: {ran.error}")
            expect(
                others.encode() not in ran.bundle.read("trace.jsonl"),
                "one trial's prompt turned up in another's trace; keep a trial's state in local variables",
            )

    def _agent(self, harness: KitHarness) -> Agent:
        source = self._registered(harness)
        try:
            agent = as_agent(self.name, source, self.config)
            agent.check_ready()
        except ToolTraceError as error:
            fail(f"it must start with the kit's `config`: {error}")
        return agent

    def _run(self, harness: KitHarness, agent: Agent, *variants: Mapping[str, Any]) -> list[KitTrial]:
        tasks = [harness.task(**{"metadata": _REFERENCE, **self.task, **each}) for each in variants]
        return harness.run(agent, tasks, name=self.name)


class ModelKit(Kit):
    """`name` is the model's id. Nothing is sent to it."""

    _kind = "models"

    def test_it_makes_an_agent(self, _harness: KitHarness) -> None:
        self._agent(_harness)

    def test_it_promises_only_what_its_adapter_can_do(self, _harness: KitHarness) -> None:
        model: ModelInfo = self._registered(_harness)
        beyond = sorted(model.capabilities.difference(self._agent(_harness).capabilities or ()))
        expect(not beyond, f"it declares {', '.join(beyond)}, which the adapter {model.adapter} cannot use")

    def test_its_key_is_named_and_travels_encrypted(
        self, _harness: KitHarness, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        model: ModelInfo = self._registered(_harness)
        address = urlsplit(model.base_url)
        expect(not address.query, "its base_url has a query, where a key would be shown; name one in api_key_env")
        if model.api_key_env:
            is_safe = address.scheme == "https" or is_loopback(address.hostname)
            expect(is_safe, f"its key would travel unencrypted to {address.hostname}; use https")
            monkeypatch.delenv(model.api_key_env, raising=False)
            with pytest.raises(AgentError, match=model.api_key_env):
                self._agent(_harness).check_ready()

    def _agent(self, harness: KitHarness) -> Agent:
        self._registered(harness)
        try:
            return as_agent(self.name, harness.registry.agent(self.name), {})
        except ToolTraceError as error:
            fail(f"its listing must be a whole config: {error}")

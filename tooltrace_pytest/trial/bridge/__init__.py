"""Loopback servers for agents that we do not control: the task's tools over MCP, and a model gateway."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tooltrace_pytest.api.agents import Bridge
from tooltrace_pytest.trial.job import Job

if TYPE_CHECKING:
    from tooltrace_pytest.trial.live_trial import LiveTrial


def open_bridge(trial: "LiveTrial", job: Job, model: Mapping[str, Any] | None) -> Bridge:
    """Call on the trial's loop."""
    trial.steps.refuse_if_over()
    with trial.waiting():  # Loading aiohttp is not the agent's doing.
        from tooltrace_pytest.trial.bridge.gateway import Gateway
        from tooltrace_pytest.trial.bridge.listener import Guest, listener_of
        from tooltrace_pytest.trial.bridge.mcp import McpServer

        listener = listener_of(trial.steps.loop)
        guest = Guest(trial, {"/mcp": McpServer(trial, trial.steps.dispatcher.own_tools.note_bridge).answer})
        token = listener.admit(guest)
        trial.before_scoring.append(lambda: listener.dismiss(token))
        trial.calls_are_seen, family = False, None
        if model is not None:
            upstream = listener.upstream(model, live=not job.request.replays, may_lack_key=job.sweep.reuse)
            gateway, family = Gateway(trial, upstream), upstream.family
            guest.routes |= gateway.routes()
            trial.gateway_ports.add(listener.port)

    root = f"http://127.0.0.1:{listener.port}"
    return Bridge(
        port=listener.port,
        token=token,
        mcp_url=f"{root}/mcp",
        openai_base_url=f"{root}/v1" if family == "openai" else None,
        anthropic_base_url=root if family == "anthropic" else None,
    )

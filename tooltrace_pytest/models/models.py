"""A model that is ready to be asked, by an agent, a judge or a simulated user."""

from collections.abc import Mapping
from typing import Any

from tooltrace_pytest.api.agents import ModelTurn, Trial
from tooltrace_pytest.api.errors import AgentError
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.models.adapters import ADAPTERS, LOCAL_SERVERS
from tooltrace_pytest.models.client import ModelClient
from tooltrace_pytest.models.config import ModelConfig
from tooltrace_pytest.models.endpoint import Endpoint
from tooltrace_pytest.models.prices import Pricer
from tooltrace_pytest.models.replies import Conversation, FirstTurn, Reply
from tooltrace_pytest.models.side_routes import SideRoute
from tooltrace_pytest.models.turns import record_reply, turn_of


class Model:
    """Made from an adapter's name and its config. Raises `AgentError` if either is wrong.

    Making one needs no key and touches no network. Use it as:

        conversation = model.start_conversation(FirstTurn(system_prompt, question))
        reply = await model.client.ask(conversation)
    """

    def __init__(self, adapter: str, config: Mapping[str, Any], side: tuple[str, SideRoute] | None = None) -> None:
        """With `side`, its client asks that path instead."""
        if adapter not in ADAPTERS:
            hint = did_you_mean(adapter, ADAPTERS) or f"; use one of {', '.join(ADAPTERS)}"
            raise AgentError(f"unknown model adapter {adapter!r}{hint}")
        self.wire = wire = ADAPTERS[adapter].wire
        assumed = {"model": old} if (old := ADAPTERS[adapter].model_of_old_tapes) else {}
        self._lacks_model = bool(assumed) and "model" not in config
        self.config = ModelConfig.parse({**ADAPTERS[adapter].defaults, **assumed, **config})
        self.endpoint = Endpoint(
            self.config.base_url,
            side[0] if side else wire.path(self.config),
            wire.headers,
            key_variable=self.config.api_key_env,
            key_header=wire.key_header,
        )
        self.pricer = Pricer(self.config, self.endpoint)
        self.client = ModelClient(self.endpoint, self.config, wire, self.pricer, side[1] if side else None)
        self._settings = wire.settings(self.config, self.endpoint.host)
        self._server_to_find = None if "base_url" in config else LOCAL_SERVERS.get(adapter)

    def check_ready(self) -> None:
        """Read the key and find a preset's server, which only a live run needs. Raises `AgentError`."""
        if self._lacks_model:
            raise AgentError("agent config: 'model' is required, since any default would go out of date")
        if server := self._server_to_find:
            if not (port := server.listening_port()):
                raise AgentError(
                    f"nothing listens on localhost port {' or '.join(map(str, server.ports))}; "
                    f"start {server.title} with `{server.start}`, or set 'base_url'"
                )
            self.endpoint.set_base_url(server.url(port))
            self._server_to_find = None
        self.endpoint.load_key()

    def start_conversation(self, first: FirstTurn) -> Conversation:
        return self.wire.conversation(self._settings, first)

    def turn(self, reply: Reply) -> ModelTurn:
        """The reply as it is recorded, with its cost."""
        return turn_of(reply, self.pricer.cost(reply.usage, reply.model))

    def record_reply(self, reply: Reply, trial: Trial) -> None:
        record_reply(reply, self.pricer.cost(reply.usage, reply.model), trial)

    async def aclose(self) -> None:
        await self.client.aclose()

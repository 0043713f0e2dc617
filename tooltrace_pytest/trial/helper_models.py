"""Models that serve the measurement, the judge and the simulated user. Their cost is never the agent's."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from tooltrace_pytest.api.agents import ModelTurn
from tooltrace_pytest.api.errors import AgentError, MissingKey, ProviderError, UsageError
from tooltrace_pytest.api.results import UsageMetadata
from tooltrace_pytest.models.client import ContextOverflow, NullCaller
from tooltrace_pytest.models.models import Model
from tooltrace_pytest.models.replies import FREE_PAUSES, FirstTurn
from tooltrace_pytest.trial.job import Meter
from tooltrace_pytest.trial.recorder import Recorder
from tooltrace_pytest.trial.tapes.tape import Tape


def helper_model(role: str, config: Mapping[str, Any], *, live: bool, may_lack_key: bool = False) -> Model:
    """`config` is a model agent's, with that agent's name under "agent"."""
    settings = dict(config)
    try:
        model = Model(str(settings.pop("agent", "openai_compat")), settings)
        if live:
            with suppress(*[MissingKey] * may_lack_key):
                model.check_ready()
    except AgentError as error:
        raise UsageError(f"the {role} model: {error}") from None
    return model


class Helper(NullCaller):
    """One trial's use of such a model."""

    def __init__(self, role: str, config: Mapping[str, Any], meter: Meter | None, tape: Tape | None) -> None:
        self.is_taped = tape is not None
        self.reasoning: str | None = None
        """The thinking behind the latest reply."""
        self._role = role
        self._model = helper_model(role, config, live=not (tape and tape.replays), may_lack_key=self.is_taped)
        self._meter = meter
        self._tape = tape
        self._recorder = Recorder()

    @property
    def model_name(self) -> str:
        return self._model.config.model

    async def ask(self, instructions: str, question: str, *, may_be_empty: bool = False) -> str:
        conversation = self._model.start_conversation(FirstTurn(instructions, question))
        for _ in range(1 + FREE_PAUSES):
            try:
                reply = await self._model.client.ask(conversation, self)
            except ContextOverflow as overflow:
                raise ProviderError(f"the {self._role} model: {overflow}") from None
            turn = self._recorder.add_turn(self._model.turn(reply))
            self._spend(None if turn.reused else turn.cost_usd or turn.min_cost_usd)
            if not reply.paused:
                break
        self.reasoning = reply.reasoning
        if reply.cut_off or reply.paused or reply.filtered or not (may_be_empty or (reply.text or "").strip()):
            raise ProviderError(f"the {self._role} model's reply was empty or cut short")
        return (reply.text or "").strip()

    def _spend(self, usd: float | None) -> None:
        if self._meter and usd:
            self._meter.spend(usd)

    @property
    def turns(self) -> list[ModelTurn]:
        return self._recorder.turns

    def usage(self) -> UsageMetadata:
        return self._recorder.usage()

    async def aclose(self) -> None:
        await self._model.aclose()

    # What the model's client asks of its caller.

    def record(self, event: str, /, **payload: Any) -> None:
        self._recorder.add(event, **payload)

    def record_abandoned(self, usd: float | None, *, estimated: bool) -> None:
        self._spend(usd)
        self._recorder.add("abandoned_request", cost_usd=usd, estimated=estimated)

    async def arecall(self, request: bytes, *, server: str = "") -> str | None:
        found = self._tape.recall(request, self._role, server=server) if self._tape else None
        return found.reply if found else None

    def keep(self, request: bytes, reply: str) -> None:
        if self._tape:
            self._tape.keep(request, reply, self._role)

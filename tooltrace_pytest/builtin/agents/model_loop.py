"""The loop of every agent that relays a model's calls. Only the wire format differs between them."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from tooltrace_pytest.api.agents import Agent, Trial
from tooltrace_pytest.api.traces import Media, ToolCall
from tooltrace_pytest.models.adapters import ADAPTERS
from tooltrace_pytest.models.calls import CUT_OFF, lost_call_evidence
from tooltrace_pytest.models.client import Blocked, ContextOverflow
from tooltrace_pytest.models.models import Model
from tooltrace_pytest.models.replies import FREE_PAUSES, IMAGE_TYPES, Conversation, FirstTurn, Reply

# Less growth could hide in a chat template's noise, and no tokenizer packs text more tightly.
_NOTICEABLE_CHARACTERS = 1000
_MAX_CHARACTERS_PER_TOKEN = 200


class ModelAgent(Agent):
    """Asks the model, runs its calls, and shows it the results, until it answers without a call.

    The loop has no limits of its own: the trial ends it.
    """

    acts_through_tools = True
    media_types = IMAGE_TYPES
    capabilities = ("streaming", "tool_calls", "images", "json_mode", "reasoning_metadata", "usage")

    adapter: ClassVar[str]

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        self.model = Model(self.adapter, config)
        self._settings = self.model.config
        self.provider = self._settings.provider or ADAPTERS[self.adapter].family

    def check_ready(self) -> None:
        self.model.check_ready()

    async def aclose(self) -> None:
        await self.model.aclose()

    async def run(self, trial: Trial) -> str | None:
        tools = {spec.name for spec in trial.tool_specs}
        system_prompt = "\n\n".join(filter(None, (trial.task.system_prompt, self._settings.system_prompt)))
        prompt = trial.prompt.removeprefix(f"{trial.task.system_prompt}\n\n" if trial.task.system_prompt else "")
        first = FirstTurn(system_prompt or None, prompt, trial.task.attachments, trial.tool_specs)
        if in_text := self._settings.tool_mode == "prompt":
            from tooltrace_pytest.models import text_protocol

            first = text_protocol.explain(first)
        conversation = self.model.start_conversation(first)
        previous, characters_added = Reply(), 0
        while True:
            if notices := trial.inbox():
                conversation.add_user_message("\n".join(notices))
            reply = await self._whole_reply(trial, conversation)
            if sign := _server_truncation_evidence(previous, reply, characters_added):
                trial.flag("server_truncation", sign)

            known = len(reply.anomalies)
            action = text_protocol.read_action(reply, tools) if in_text and not reply.calls else None
            if isinstance(action, ToolCall):
                reply.calls.append(action)
            for anomaly, detail in reply.anomalies[known:]:
                trial.flag(anomaly, detail)
            if not reply.calls:
                answer = action if isinstance(action, str) else _final_answer(trial, reply, tools)
                if not (heard := await trial.aask_user(answer or "")):
                    return answer
                if added := [spec for spec in trial.tool_specs if spec.name not in tools]:
                    tools.update(spec.name for spec in added)
                    if in_text:
                        heard = f"{text_protocol.listed(added)}\n{heard}"
                    else:
                        conversation.offer(trial.tool_specs)
                conversation.add_user_message(heard)
                previous, characters_added = reply, len(heard)
                continue

            if reply.calls[-1].malformed == CUT_OFF:
                trial.flag("truncated", f"{CUT_OFF}, so it did not run")
            previous, characters_added = reply, await self._act(trial, conversation, reply.calls)

    async def _whole_reply(self, trial: Trial, conversation: Conversation) -> Reply:
        """A pause costs no step, since only some providers make them. Endless ones do, so that the trial ends."""
        pauses = 0
        while (reply := await self._ask(trial, conversation)).paused and not reply.calls:
            if (pauses := pauses + 1) > FREE_PAUSES:
                await trial.step([])
        return reply

    async def _ask(self, trial: Trial, conversation: Conversation) -> Reply:
        try:
            reply = await self.model.client.ask(conversation, trial)
        except ContextOverflow as overflow:
            trial.end("context_overflow", str(overflow))
        except Blocked as blocked:
            trial.flag("content_filter", blocked.evidence)
            trial.end("finished", f"the provider stopped the conversation: {blocked.evidence}")
        self.model.record_reply(reply, trial)
        if reply.context_full:
            trial.end("context_overflow", "the context filled up during the reply")
        return reply

    async def _act(self, trial: Trial, conversation: Conversation, calls: list[ToolCall]) -> int:
        """Run the calls and show the model their results. Returns the characters in both."""
        results = await trial.step(calls)
        texts = [result.text(self._settings.max_result_chars) for result in results]
        for call, result, text in zip(calls, results, texts, strict=True):
            if call.id is None:
                conversation.add_user_message(f"[{call.tool}] {text}")
            else:
                conversation.add_result(call, text, failed=not result.ok)
        self._show_media(trial, conversation, [each for result in results for each in result.media])
        arguments = [value for call in calls for value in call.args.values() if isinstance(value, str)]
        return sum(map(len, arguments + texts))

    def _show_media(self, trial: Trial, conversation: Conversation, media: list[Media]) -> None:
        accepted = self.model.wire.media_types if self._settings.tool_media else ()
        if shown := [each for each in media if each.media_type in accepted]:
            conversation.add_media(shown)
        if left_out := sorted({each.media_type for each in media}.difference(accepted)):
            trial.flag("media_not_shown", f"a tool returned {', '.join(left_out)}, which the model was not sent")


def _final_answer(trial: Trial, reply: Reply, tools: Collection[str]) -> str | None:
    """The text of a reply without calls, unless that reply is no clean finish."""
    if reply.cut_off:
        detail = "the output limit cut the reply short"
        trial.flag("truncated", detail)
        trial.end("truncated", detail)
    if sign := lost_call_evidence(reply, tools):
        trial.flag("lost_call", sign)
        trial.end("lost_call", sign)
    return reply.text


def _server_truncation_evidence(previous: Reply, reply: Reply, characters_added: int) -> str | None:
    """Some servers drop the start of a long history and say nothing."""
    if characters_added < _NOTICEABLE_CHARACTERS or previous.tokens is None or reply.tokens is None:
        return None
    before, after = previous.tokens.prompt_tokens, reply.tokens.prompt_tokens
    if before is None or after is None or (after - before) * _MAX_CHARACTERS_PER_TOKEN >= characters_added:
        return None
    return (
        f"the history grew by {characters_added:,} characters, but the prompt went from {before:,} to "
        f"{after:,} tokens: the server probably dropped part of it; raise its context length"
    )

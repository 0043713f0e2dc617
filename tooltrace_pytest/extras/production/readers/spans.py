"""One trace from its spans.

A call can be seen three times: in the reply that asks for it, in a span of its own, and in the result
that the next request carries. Instrumentations record any of these, and each call must count once.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from tooltrace_pytest.extras.production.readers import jaeger
from tooltrace_pytest.extras.production.readers.conventions import ModelCall, agent_name, call_in
from tooltrace_pytest.extras.production.readers.exported import Exported
from tooltrace_pytest.extras.production.readers.otlp import Event, Span
from tooltrace_pytest.extras.production.readers.values import first, pop_matching_call, result_of
from tooltrace_pytest.extras.production.traces import Trace
from tooltrace_pytest.models.parts import as_text
from tooltrace_pytest.results.steps import Call, Entry, Note, Step, UserMessage

_OWN = "tooltrace."


@dataclass(slots=True, eq=False)
class _Node:
    span: Span
    call: Call | ModelCall | None
    parent: "_Node | None" = None

    def ancestors(self) -> Iterator["_Node"]:
        """Those that are tool calls or model calls, nearest first."""
        node, seen = self.parent, {self}
        while node and node not in seen:
            seen.add(node)
            if node.call:
                yield node
            node = node.parent


@dataclass(slots=True)
class _Timeline:
    """The steps of the agent, or of whatever ran inside one call."""

    entries: list[Entry]
    steps: list[Step] = field(default_factory=list)
    unspanned: list[list[Call]] = field(default_factory=list)
    """For each step, the calls that it asked for and that have no span yet."""
    adopts_calls: bool = False
    """The last reply names no calls, so any that follow are taken to be its own."""

    def add_model_call(self, model_call: ModelCall, span: Span) -> None:
        new_messages = list(takewhile(lambda message: message.role != "assistant", reversed(model_call.history)))[::-1]
        self._add_results([result for message in new_messages for result in message.results])
        if span.failed and not (model_call.turn.tokens or model_call.turn.text or model_call.calls):
            evidence = span.error or as_text(span.attributes.get("error.type"))
            self.entries.append(Note("provider_retry", {"evidence": evidence}, span.end))
            return
        if not self.steps or len(new_messages) < len(model_call.history):
            self.entries += [
                UserMessage(message.text, span.start)
                for message in new_messages
                if message.role == "user" and message.text
            ]
        self.steps.append(Step(model_call.turn, list(model_call.calls), span.end))
        self.entries.append(self.steps[-1])
        self.unspanned.append(list(model_call.calls))
        self.adopts_calls = not model_call.calls

    def add_call(self, spanned: Call) -> Call:
        if asked := self._asked_for(spanned):
            asked.result, asked.start, asked.end = spanned.result, spanned.start, spanned.end
            asked.args = spanned.args if asked.args is None else asked.args
            return asked
        if self.adopts_calls:
            self.steps[-1].calls.append(spanned)
        else:
            self.entries.append(Step(None, [spanned], spanned.start))
        return spanned

    def _asked_for(self, spanned: Call) -> Call | None:
        """Agents that work side by side share a timeline, so the call may be of an earlier reply than the last."""
        for waiting in reversed(self.unspanned):
            fitting = [call for call in waiting if call.tool == spanned.tool and call.result is None]
            fitting.sort(key=lambda call: call.args != spanned.args)
            if found := pop_matching_call(fitting, spanned.id):
                waiting.remove(found)
                return found
        return None

    def _add_results(self, results: list[tuple[str | None, str]]) -> None:
        calls = {step: list(step.calls) for step in self.steps} if results else {}
        for call_id, output in results:
            call = next(filter(None, (pop_matching_call(calls[step], call_id) for step in reversed(self.steps))), None)
            if call and call.result is None:
                call.result = result_of(output)
            elif call and call.result and call.result.ok and not call.result.output:
                call.result.output = output


class SpanTree:
    """Builds a trace from its spans, which may be added in any order."""

    def __init__(self, format: str, logs: Mapping[tuple[str | None, str | None], list[Event]]) -> None:
        """`logs` are by trace id and span id."""
        self._format, self._logs = format, logs
        self._is_flat = format == "otel-spans"
        self._nodes: dict[object, _Node] = {}
        self._exported = Exported()

    def add(self, record: Any) -> None:
        span = Span.model_validate(jaeger.as_otlp(record) if self._format == "jaeger" else record)
        span.events += self._logs.get((span.trace_id, span.span_id), ())
        if own := {key.removeprefix(_OWN): each for key, each in span.attributes.items() if key.startswith(_OWN)}:
            self._exported = self._exported.model_copy(
                update=Exported.model_validate(own).model_dump(exclude_unset=True)
            )
        # By its id, since an exporter that retries sends a span twice.
        self._nodes[span.span_id or object()] = _Node(span, call_in(span, needs_result=self._is_flat))

    def trace(self, service: str | None) -> Trace | None:
        """None if no span is of a model, a tool or an agent."""
        nodes = list(self._nodes.values())
        if not any(self._is_flat or node.call or agent_name(node.span) for node in nodes):
            return None
        for node in nodes:
            node.parent = self._nodes.get(node.span.parent_id)
        if all(node.span.start for node in nodes):
            nodes.sort(key=lambda node: node.span.start or 0)
        spans = [node.span for node in nodes]
        if any(span.attributes.get("tooltrace.times_known") is False for span in spans):
            _forget_times(nodes)
        entries = self._entries(nodes)
        for root in (span for span in spans if "tooltrace.bundle" in span.attributes):
            _add_prompt_and_answer(entries, root)
        trace = Trace(
            self._format,
            entries,
            agent=self._agent(spans, service),
            start=min((span.start for span in spans if span.start), default=None),
            end=max((span.end for span in spans if span.end), default=None),
            crash=self._crash(nodes),
        )
        return self._exported.apply(trace)

    def _entries(self, nodes: list[_Node]) -> list[Entry]:
        # A framework and its model's client may both record one request. The inner span is the real one.
        wrappers = {next(node.ancestors(), None) for node in nodes if isinstance(node.call, ModelCall)}
        timelines: dict[_Node | None, _Timeline] = {None: _Timeline([])}
        for node in _parents_first(nodes):
            owner = next((each for each in node.ancestors() if each in timelines), None)
            timeline, span = timelines[owner], node.span
            if isinstance(node.call, Call):
                if not (owner and _is_same_call(owner.call, node.call)):
                    timelines[node] = _Timeline(timeline.add_call(node.call).inner)
                continue
            if node.call and node not in wrappers:
                timeline.add_model_call(node.call, span)
            if self._is_flat:
                timeline.entries.append(Note("agent_message", {"message": span.name}, span.end))
        return timelines[None].entries

    def _agent(self, spans: list[Span], service: str | None) -> str | None:
        providers = (first(span.attributes, "gen_ai.system", "gen_ai.provider.name", "llm.system") for span in spans)
        return next(filter(None, (*map(agent_name, spans), service, *map(as_text, providers))), None)

    def _crash(self, nodes: list[_Node]) -> str | None:
        roots = [node for node in nodes if not node.parent and not isinstance(node.call, Call)]
        span = roots[-1].span if roots else None
        return span.error or as_text(span.attributes.get("error.type")) or "failed" if span and span.failed else None


def _add_prompt_and_answer(entries: list[Entry], root: Span) -> None:
    """Where no model took part in a trial that we exported, only its first span holds them."""
    prompt, answer = (as_text(root.attributes.get(key)) for key in ("input.value", "output.value"))
    if prompt and not (entries and isinstance(entries[0], UserMessage)):
        entries.insert(0, UserMessage(prompt, root.start))
    if answer and answer != next((each.answer for each in reversed(entries) if isinstance(each, Step)), None):
        entries.append(Step(None, at=root.end, said=answer))


def _forget_times(nodes: list[_Node]) -> None:
    """A span must have times, so our own export makes some up where a trial has none, and says so."""
    for node in nodes:
        node.span.start = node.span.end = None
        if isinstance(node.call, Call):
            node.call.start = node.call.end = None
        elif node.call:
            node.call.turn.duration_ms = None


def _parents_first(nodes: list[_Node]) -> list[_Node]:
    """Clocks are coarse, and a child ends first, so it can be listed before a parent that starts with it."""
    return list(dict.fromkeys(each for node in nodes for each in (*reversed(list(node.ancestors())), node)))


def _is_same_call(outer: Call | ModelCall | None, inner: Call) -> bool:
    """As when a framework and an MCP client both record it."""
    if not isinstance(outer, Call) or outer.tool != inner.tool:
        return False
    return outer.id == inner.id if outer.id and inner.id else inner.args in (None, outer.args)

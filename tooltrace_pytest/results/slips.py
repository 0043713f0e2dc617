"""The step at which a failing trial went wrong, told from its record and from passes of the same task.

A difference counts only if it does not follow from the trial's own inputs, and the passes do not show it among
themselves. Where none is left, nothing is marked.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from tooltrace_pytest.api.text import clip, first_few
from tooltrace_pytest.results.alignment import Conduct, MadeCall, Shapes, aligned, words_of

_Slot = tuple[str, str]
"""A tool and one of its arguments."""
_ENOUGH_PASSES = 3  # Fewer agree by chance too often, where their inputs differ.


class Slip(NamedTuple):
    at: int
    """The index of the call, or for one that was left out, the number of calls before its place."""
    tool: str
    is_left_out: bool
    title: str
    evidence: str


def find_slip(failing: Conduct, passes: Sequence[Conduct]) -> Slip | None:
    if not passes:
        return None
    search = _Search(failing, passes)
    for rules in (
        (search.only_difference,),
        (search.calls_of_other_tools, search.unknown_values),
        (search.changed_calls, search.values_that_were_found),
        (search.left_out,),
        (search.extra_calls,),
    ):
        if found := [slip for rule in rules for slip in rule()]:
            return min(found, key=lambda slip: slip.at)
    return None


class _Search:
    def __init__(self, failing: Conduct, passes: Sequence[Conduct]) -> None:
        self.failing, self.passes = failing, passes
        alike = [each for each in passes if each.inputs == failing.inputs]
        self.models = alike or passes
        """Those whose calls it should have made too, but for its own values."""
        self.is_certain = bool(alike) or len(passes) >= _ENOUGH_PASSES
        self.shapes = Shapes([failing, *self.models])
        self.by_tool: dict[str, list[MadeCall]] = defaultdict(list)
        self.used: dict[_Slot, Counter[str]] = defaultdict(Counter)
        """The words that went into each slot, and in how many passes."""
        for trial in passes:
            for call in trial.calls:
                self.by_tool[call.tool].append(call)
            for slot, word in {
                ((c.tool, name), word) for c in trial.calls for name in c.words for word in c.words[name]
            }:
                self.used[slot][word] += 1
        self.callers = Counter(tool for trial in passes for tool in {call.tool for call in trial.calls})
        self.every_pass = "the pass" if len(self.models) == 1 else f"each of {len(self.models)} passes"

    @cached_property
    def free_slots(self) -> set[_Slot]:
        """Those for which passes make up words of their own, as for a message."""
        return {
            (call.tool, name)
            for trial in self.passes
            for call in trial.calls
            for name, words in call.words.items()
            if any(self._is_rare(word, (call.tool, name)) and not trial.knew(word, call) for word in words)
        }

    def _is_rare(self, word: str, slot: _Slot) -> bool:
        return self.used[slot][word] < max(2, self.callers[slot[0]])

    @cached_property
    def wrongly_found(self) -> set[str]:
        """The words that missed assertions found and did not expect. A log, or a list of its calls, shows nothing."""
        tools, words = {call.tool for call in self.failing.calls}, set[str]()
        for missed in self.failing.missed:
            found = words_of(missed.found or "")
            if missed.expected and "\n" not in (missed.found or "") and not found & tools:
                words |= found - words_of(missed.expected)
        return words

    def only_difference(self) -> Iterator[Slip]:
        """From a pass that had the same inputs, and gave the same answer."""
        model, calls = self._closest, self.failing.calls
        if (model.inputs, model.answer) != (self.failing.inputs, self.failing.answer) or self.failing.was_cut_short:
            return
        pairs = aligned(model, self.failing)
        if len(differing := [at for at, pair in enumerate(pairs) if pair.relation == "differs"]) != 1:
            return
        one, other, _ = pairs[differing[0]]
        evidence = "It is the only difference from a pass that had the same inputs."
        if other is None:
            yield self._omission(differing[0], model.calls[one or 0].tool, evidence)
        elif one is not None and model.calls[one].tool != calls[other].tool and self._is_usual(calls[other]):
            return  # It repeated one call and left out another, which makes two differences.
        elif one is None or model.calls[one].tool != calls[other].tool:
            yield _at(calls[other], f"Only the failing trial called {calls[other].tool}", evidence)
        elif model.calls[one].exact != calls[other].exact:
            yield _at(calls[other], f"The failing trial gave {calls[other].tool} other arguments", evidence)
        else:
            yield _at(calls[other], f"The same call of {calls[other].tool} ended in {calls[other].status}", evidence)

    def calls_of_other_tools(self) -> Iterator[Slip]:
        """Of a tool that no pass has made use of."""
        for call in self.failing.calls:
            others = self.by_tool.get(call.tool, [])
            if call.is_injected or self._was_mended(call) or any(each.status == "ok" for each in others):
                continue
            if call.status != "ok" and 2 * len(others) < len(self.passes):
                evidence = f"It ended in {call.status}, and no pass made use of that tool."
                yield _at(call, f"The failing trial called {call.tool}", evidence)
            elif (
                not others
                and len(self.passes) > 1
                and any(call.tool in words_of([each.detail, each.found]) for each in self.failing.missed)
            ):
                yield _at(call, f"Only the failing trial called {call.tool}", "A missed assertion names that tool.")

    def _was_mended(self, call: MadeCall) -> bool:
        """It failed, and the next call was much the same and worked."""
        after = self.failing.calls[call.index + 1 : call.index + 2]
        if call.status == "ok" or not after or after[0].status != "ok" or after[0].args.keys() != call.args.keys():
            return False
        changed = [(text, after[0].args[name]) for name, text in call.args.items() if text != after[0].args[name]]
        if after[0].tool != call.tool:
            return not changed and _likeness(call.tool, after[0].tool) > 0.6
        return all(_likeness(*pair) > 0.85 for pair in changed)

    def unknown_values(self) -> Iterator[Slip]:
        for call in self.failing.calls:
            for name, words in call.words.items() if call.tool in self.by_tool and not self._was_mended(call) else ():
                slot = call.tool, name
                unknown = {word for word in words - self.used[slot].keys() if not self.failing.knew(word, call)}
                if found := unknown & self.wrongly_found:
                    yield _given(call, name, f"{_listed(found)} is in none of its inputs, and an assertion found it.")
                elif unknown and self.used[slot] and slot not in self.free_slots and self.callers[call.tool] > 1:
                    evidence = f"{_listed(unknown)} is nowhere in its task or in what it was told. No pass did that."
                    yield _given(call, name, evidence)

    def values_that_were_found(self) -> Iterator[Slip]:
        """The last call that gave, for what an assertion names, the very value that it then found."""
        wanted = words_of([each.expected for each in self.failing.missed])
        for missed in self.failing.missed:
            found, expected = words_of(missed.found or ""), words_of(missed.expected or "")
            named = words_of(missed.detail)
            if not (expected and (wrong := found - wanted)):
                continue
            for call in reversed(self.failing.calls):
                words = call.all_words | call.args.keys()
                is_about_it = named & words and named & self._own_words <= words
                if call.status == "ok" and found <= call.all_words and is_about_it and not self._is_usual(call):
                    name = next(name for name in call.words if call.words[name] & wrong)
                    yield _given(call, name, f"An assertion found {_listed(wrong)}, which this call gave.")
                    break

    def _is_usual(self, call: MadeCall) -> bool:
        return any(each.exact == call.exact for each in self.by_tool.get(call.tool, ()))

    @cached_property
    def _own_words(self) -> set[str]:
        return self.failing.known_from.keys() - self.shapes.shared

    def _signature(self, call: MadeCall) -> Hashable:
        """Its shape, less what passes word in their own ways."""
        free = self.free_slots if len(self.passes) > 1 else set()
        return call.tool, *(
            (name, None if (call.tool, name) in free | self._varied_slots else text)
            for name, text in self.shapes.args(call).items()
        )

    @cached_property
    def _varied_slots(self) -> set[_Slot]:
        """Those that passes fill in different ways, even with their own values blanked out."""
        passes = self.models if len(self.models) >= _ENOUGH_PASSES else self.passes
        shapes = self.shapes if passes is self.models else Shapes(passes)
        seen: dict[_Slot, list[set[str]]] = defaultdict(list)
        for trial in passes:
            own = defaultdict(set)
            for call in trial.calls:
                for name, text in shapes.args(call).items():
                    own[call.tool, name].add(text)
            for slot, texts in own.items():
                seen[slot].append(texts)
        return {slot for slot, texts in seen.items() if any(each != texts[0] for each in texts)}

    @cached_property
    def _lacking(self) -> list[MadeCall]:
        """The calls of the closest model that every model made, and the failing trial made less often."""
        made = Counter(map(self._signature, self.failing.calls))
        counts = [Counter(map(self._signature, trial.calls)) for trial in self.models]

        def is_lacking(signature: Hashable) -> bool:
            fewest, most = (end(each[signature] for each in counts) for end in (min, max))
            return made[signature] < fewest and (not made[signature] or fewest == most)

        lacking = {signature for signature in counts[0] if is_lacking(signature)}
        return [call for call in self._closest.calls if self._signature(call) in lacking]

    @cached_property
    def _closest(self) -> Conduct:
        return closest(self.failing, self.models)

    def changed_calls(self) -> Iterator[Slip]:
        """One that takes the place of a call that every pass made."""
        counts = [Counter(map(self._signature, trial.calls)) for trial in self.models]
        so_far: Counter[Hashable] = Counter()
        for call in self.failing.calls if self.is_certain else ():
            so_far[signature := self._signature(call)] += 1
            rivals = [each for each in self._lacking if each.tool == call.tool]
            is_extra = rivals and so_far[signature] > max(each[signature] for each in counts)
            if is_extra and not self._was_mended(call) and self._stands_in(call, rivals, so_far[signature] > 1):
                evidence = f"In its place, {self.every_pass} made a call that this trial never made."
                yield _at(call, f"The failing trial gave {call.tool} other arguments", evidence)

    def _stands_in(self, call: MadeCall, rivals: Sequence[MadeCall], is_repeat: bool) -> bool:
        """One pass cannot show which differences are harmless."""
        model = self._closest
        made, usual = (sum(each.tool == call.tool for each in trial.calls) for trial in (self.failing, model))
        if len(self.passes) == 1 or made < usual or (model.inputs != self.failing.inputs and self._is_a_choice(call)):
            return False
        if not is_repeat:
            return True
        pairs = aligned(model, self.failing)
        repeats = [[each.exact for each in trial.calls if each.tool == call.tool] for trial in self.passes]
        opposite = next(pair.passing for pair in pairs if pair.failing == call.index)
        return all(len(set(own)) == len(own) for own in repeats) and any(each.index == opposite for each in rivals)

    def _is_a_choice(self, call: MadeCall) -> bool:
        """Its arguments are names that it was given. Other inputs may rightly lead to other names."""
        return all(len(words) == 1 and self.failing.knew(min(words), call) for words in call.words.values())

    def left_out(self) -> Iterator[Slip]:
        if self.failing.was_cut_short:
            return
        calls, model = self.failing.calls, self._closest
        made, usual = (Counter(call.tool for call in each.calls) for each in (self.failing, model))
        fewer = [call for call in self._lacking if made[call.tool] < usual[call.tool]]
        found = self._never_given()
        if fewer and found and self._lateness(found[0]) > self._lateness(fewer[-1].tool):
            fewer = []
        if fewer and (self.is_certain or not made[fewer[-1].tool]):
            lacking = {call.index for call in fewer}
            pairs = aligned(model, self.failing)
            alone = [at for at, pair in enumerate(pairs) if pair.passing in lacking and pair.failing is None]
            row = alone[-1] if alone else max(at for at, pair in enumerate(pairs) if pair.passing in lacking)
            tool = model.calls[pairs[row].passing or 0].tool
            before = sum(pair.failing is not None for pair in pairs[:row])
            if tool not in {call.tool for call in calls} and all(each.calls[-1].tool == tool for each in self.models):
                before = len(calls)
            evidence = f"{self.every_pass.capitalize()} made a call of {tool} that this trial did not."
            yield self._omission(before, tool, evidence)
        elif found:
            tool, words = found
            own = [call for call in calls if call.tool == tool]
            evidence = f"A missed assertion names {_listed(words)}"
            if tried := [call for call in own if words <= call.all_words and not call.is_injected]:
                # After one call has failed, a right one may fail too.
                if tried[0] is next(call for call in own if call.status != "ok" and not call.is_injected):
                    title = f"A call of {tool} ended in {tried[0].status}"
                    yield _at(tried[0], title, f"{evidence}, and this call was never made good.")
            else:
                evidence += f". Passes give such values to {tool}, and this trial never did."
                yield self._omission(own[-1].index + 1 if own else len(calls), tool, evidence)
        elif len(self.passes) >= _ENOUGH_PASSES and calls:
            last, *others = {each.calls[-1].tool if each.calls else None for each in self.passes}
            if last and not others and last != calls[-1].tool:
                yield self._omission(len(calls), last, f"Every pass ended with a call of {last}.")

    def _omission(self, before: int, tool: str, evidence: str) -> Slip:
        made, model = self.failing.calls, self._closest
        pairs = takewhile(lambda pair: pair.failing is None, reversed(aligned(model, self.failing)))
        rest = [model.calls[pair.passing or 0].tool for pair in pairs][::-1]
        is_absent = all(call.tool != tool for call in made)
        if is_absent and tool in rest[1:]:
            return Slip(len(made), rest[0], True, f"The failing trial stopped before it called {tool}", evidence)
        title = f"The failing trial left out {'a call of ' * (not is_absent)}{tool}"
        return Slip(len(made) if tool in rest else before, tool, True, title, evidence)

    def extra_calls(self) -> Iterator[Slip]:
        """Where the passes all made just the same calls, one more is likely to matter."""
        has_mended = any(self._was_mended(call) and not call.is_injected for call in self.failing.calls)
        if len(self.models) < _ENOUGH_PASSES or self.failing.was_cut_short or has_mended:
            return
        if not self._lacking and len({tuple(map(self._signature, trial.calls)) for trial in self.models}) == 1:
            for one, other, _ in aligned(self._closest, self.failing):
                if one is None and other is not None and (call := self.failing.calls[other]).status == "ok":
                    evidence = f"{self.every_pass.capitalize()} made the same calls, and this is not among them."
                    yield _at(call, f"Only the failing trial called {call.tool}", evidence)

    def _never_given(self) -> tuple[str, set[str]] | None:
        """The tool that passes call last with values like those that a missed assertion names, and those values."""
        forms = {
            tool: {_form(word) for call in calls for word in call.all_words - self.shapes.shared}
            for tool, calls in self.by_tool.items()
        }
        for missed in self.failing.missed:
            named = words_of([missed.detail, missed.expected or ""]) & self.failing.known_from.keys()
            options = []
            for tool, calls in self.by_tool.items():
                usual = set().union(*(call.all_words for call in calls))
                own = {word for word in named & self._own_words if _form(word) in forms[tool]}
                fitting = own | (named & usual)
                made = [call for call in self.failing.calls if call.tool == tool and call.status == "ok"]
                if own and not any(tool == slot[0] for slot in self.free_slots):
                    is_given = any(fitting <= call.all_words for call in made)
                    options.append((len(fitting), self._lateness(tool), is_given, tool, fitting))
            if options and not (best := max(options))[2]:
                return best[3], best[4]
        return None

    def _lateness(self, tool: str) -> float:
        """An agent looks before it acts, so of two tools that take a value, the later is the one that changes it."""
        places = [
            (call.index + 1) / len(each.calls) for each in self.passes for call in each.calls if call.tool == tool
        ]
        return sum(places) / len(places)


def closest(failing: Conduct, passes: Sequence[Conduct]) -> Conduct:
    """One with the same inputs if there is any, and then the one whose calls differ least. The first wins a tie."""

    def distance(passing: Conduct) -> tuple[bool, int]:
        return passing.inputs != failing.inputs, sum(pair.relation == "differs" for pair in aligned(passing, failing))

    return min(passes, key=distance)


def _at(call: MadeCall, title: str, evidence: str) -> Slip:
    return Slip(call.index, call.tool, False, title, evidence)


def _given(call: MadeCall, name: str, evidence: str) -> Slip:
    return _at(call, f"The failing trial gave {call.tool} a wrong value for {name}", evidence)


def _listed(words: Iterable[str]) -> str:
    return ", ".join(first_few([f"“{clip(word, 60)}”" for word in sorted(words)], 3))


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one[:500], other[:500]).ratio()


def _form(word: str) -> str:
    """`ORD-48213` and `ORD-7` have one form, and all plain words another."""
    return re.sub("[a-z]+", "a", re.sub(r"\d+", "0", word))

"""`task.yaml`: the task that a bundle ran, whole and with its defaults filled in."""

import json
import re
from functools import lru_cache
from typing import Any

import yaml

from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.results.bundles.redaction import Redactor

# YAML versions disagree on what looks like a number or a boolean, so anything that might is quoted.
_COULD_BE_MISREAD = re.compile(r"(?i)[0-9+.-]|(?:null|true|false|yes|no|on|off|~|=|<<|)\Z")
_SHORT = 40  # Keys and the like, which every task repeats.
_MAPPING_START, _MAPPING_END = yaml.MappingStartEvent(None, None, True), yaml.MappingEndEvent()
_SEQUENCE_START, _SEQUENCE_END = yaml.SequenceStartEvent(None, None, True), yaml.SequenceEndEvent()
_NULL = yaml.ScalarEvent(None, None, (True, False), "null")


def dump_task(task: TaskDefinition, redactor: Redactor) -> bytes:
    data = redactor.data(task.model_dump(exclude={"audit"}))
    data["metadata"] = redactor.data(task.metadata.model_dump(exclude_defaults=True))
    return as_yaml(data)


def as_yaml(data: Any) -> bytes:
    # Events go straight to the C emitter, at a third of the cost of `yaml.dump`.
    events = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]
    _add_events(data, events)
    events += [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    return str(yaml.emit(events, Dumper=yaml.CSafeDumper, allow_unicode=True, width=110)).encode()


def _text_event(text: str) -> yaml.Event:
    style = "|" if "\n" in text else "'" if _COULD_BE_MISREAD.match(text) else None
    return yaml.ScalarEvent(None, None, (True, True), text, style=style)


_short_text_event = lru_cache(maxsize=512)(_text_event)


def _add_events(value: Any, events: list[yaml.Event]) -> None:
    if isinstance(value, str):
        events.append(_short_text_event(value) if len(value) <= _SHORT else _text_event(value))
    elif isinstance(value, dict):
        events.append(_MAPPING_START)
        for key, each in value.items():
            _add_events(key, events)
            _add_events(each, events)
        events.append(_MAPPING_END)
    elif isinstance(value, list):
        events.append(_SEQUENCE_START)
        for each in value:
            _add_events(each, events)
        events.append(_SEQUENCE_END)
    elif value is None:
        events.append(_NULL)
    else:
        text = json.dumps(value)
        if isinstance(value, float) and "." not in text:  # YAML 1.1 reads 1e+20 as text.
            text = text.replace("e", ".0e")
        events.append(yaml.ScalarEvent(None, None, (True, False), text))

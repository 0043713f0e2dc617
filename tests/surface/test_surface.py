"""What programs may rely on. After adding to it, run `python -m tests.surface`. A released pin is never removed."""

import pytest

from tests.surface.parts import PARTS, frozen_pins, page, page_file, pins

each_part = pytest.mark.parametrize("part", PARTS)


@each_part
def test_nothing_public_has_gone_or_changed(part):
    now = pins(part)
    gone = [pin for pin in sorted(frozen_pins(part) - now) if not requires_less(pin, now)]
    assert [pin for pin in gone if not (part == "task-file" and takes_more_types(pin, now))] == []


def takes_more_types(pin, now):
    """Only for what is read: a key that takes a further type breaks no input."""
    place, (key, _, types) = pin[0], pin[1].partition(": ")
    today = [each.removeprefix(f"{key}: ") for where, each in now if where == place and each.startswith(f"{key}: ")]
    return any(set(types.split(" or ")) < set(each.split(" or ")) for each in today)


def requires_less(pin, now):
    """A key that has become optional breaks no input."""

    def keys(promise):
        return set(promise.removeprefix("requires ").split(", ")) - {"nothing"}

    place, promise = pin
    required = [keys(each) for where, each in now if where == place and each.startswith("requires ")]
    return promise.startswith("requires ") and len(required) == 1 and required[0] < keys(promise)


@each_part
def test_whatever_is_public_is_pinned(part):
    assert sorted(pins(part) - frozen_pins(part)) == []


@each_part
def test_the_reference_is_up_to_date(part):
    assert page_file(part).read_text() == page(part)

"""What programs may rely on. After adding to it, run `python -m tests.surface`. A released pin is never removed."""

import pytest

from tests.surface import PARTS, frozen_pins, page, page_file, pins

each_part = pytest.mark.parametrize("part", PARTS)


@each_part
def test_nothing_public_has_gone_or_changed(part):
    assert sorted(frozen_pins(part) - pins(part)) == []


@each_part
def test_whatever_is_public_is_pinned(part):
    assert sorted(pins(part) - frozen_pins(part)) == []


@each_part
def test_the_reference_is_up_to_date(part):
    assert page_file(part).read_text() == page(part)

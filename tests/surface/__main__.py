"""Writes docs/reference and the index of the built-in tasks, and adds what is new to the pins. It never removes one."""

from itertools import groupby

from tests.surface import library_index
from tests.surface.parts import PARTS, frozen_pins, page, page_file, pin_file, pins
from tooltrace_pytest.builtin.library_index import INDEX

INDEX.write_text(library_index.text())
for name in PARTS:
    page_file(name).write_text(page(name))
    pin_file(name).touch()
    places = groupby(sorted(frozen_pins(name) | pins(name)), key=lambda pin: pin[0])
    pin_file(name).write_text("".join(f"{place} :: {'; '.join(pin[1] for pin in here)}\n" for place, here in places))

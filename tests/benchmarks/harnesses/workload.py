"""The task: read a file, write it back without its typo, and answer. That is three model calls and two tool calls."""

import argparse
import tempfile
from contextlib import contextmanager
from pathlib import Path

PROMPT = "Fix the typo in config.ini."
FILE = "config.ini"
BROKEN, FIXED = "[server]\ntimeuot = 30\n", "[server]\ntimeout = 30\n"
MODEL = "stand-in"
CALLS_PER_TRIAL = 3


@contextmanager
def workspace():
    with tempfile.TemporaryDirectory() as name:
        Path(name, FILE).write_text(BROKEN)
        yield Path(name)


def is_fixed(folder):
    return (folder / FILE).read_text() == FIXED


def arguments():
    parser = argparse.ArgumentParser()
    parser.add_argument("url")
    parser.add_argument("trials", type=int)
    parser.add_argument("concurrency", type=int)
    parser.add_argument("--sdk", action="store_true", help="run sdk_agent.py in place of the harness's own agent")
    return parser.parse_args()

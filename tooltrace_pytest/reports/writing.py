"""Choosing a reporter, and running it."""

from collections.abc import Mapping
from pathlib import Path

from tooltrace_pytest.api.errors import PluginError, ToolTraceError, UsageError, cannot_write
from tooltrace_pytest.api.reports import Report, Reporter
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.bundles.store import make_folder
from tooltrace_pytest.reports.reporters import BUILTIN_REPORTERS


def suffix_of(name: str, reporter: Reporter) -> str:
    return str(getattr(reporter, "suffix", f".{name}"))


def format_by_suffix(file: Path, reporters: Mapping[str, Reporter]) -> str | None:
    """A built-in format keeps its suffix, whatever a plugin claims."""
    known = {**BUILTIN_REPORTERS, **reporters}
    return next((name for name in known if suffix_of(name, known[name]) == file.suffix.lower()), None)


def choose_format(name: str | None, file: Path, reporters: Mapping[str, Reporter]) -> str:
    if name is None and (name := format_by_suffix(file, reporters)) is None:
        suffixes = ", ".join(dict.fromkeys(suffix_of(*each) for each in reporters.items()))
        raise UsageError(f"cannot tell a report's format from the name {file}; end it in one of {suffixes}")
    if name not in reporters:
        hint = did_you_mean(name, reporters) or f"; use one of {', '.join(reporters)}"
        raise UsageError(f"unknown format {name!r}{hint}")
    return name


def run_reporter(name: str, reporter: Reporter, report: Report, destination: Path) -> Path:
    """Returns where the report is."""
    make_folder(destination.parent)
    try:
        return Path(reporter(report, destination) or destination)
    except OSError as error:
        raise cannot_write(destination, error) from error
    except Exception as error:
        if isinstance(error, ToolTraceError) or name in BUILTIN_REPORTERS:
            raise
        raise PluginError(f"the reporter {name!r} failed: {type(error).__name__}: {error}") from error

"""`tooltrace hardware`."""

import os
from types import SimpleNamespace

import pytest

from tests.projects import cli
from tests.reports.support import store
from tooltrace_pytest.commands.reports import power_meters


@pytest.fixture(autouse=True)
def no_meters(here, monkeypatch):
    monkeypatch.setattr(power_meters, "_RAPL", here / "powercap")
    monkeypatch.setenv("PATH", str(here))


def hardware():
    return cli("hardware", "--bundles=tooltrace-results", "--json").json


def turns(*prompts):
    return [("model_turn", {"tokens": {"prompt_tokens": count}}) for count in prompts]


def test_alone_it_shows_this_machine_and_estimates_nothing():
    answer = cli("hardware", "--json").json
    assert answer["machine"]["hardware"]["cpu_count"] == os.cpu_count()
    assert (answer["sweeps"], answer["energy"]["trials_joules"], answer["energy"]["power_now"]) == ([], None, [])


def test_a_streamed_sweep_has_a_time_to_first_token(results):
    (sweep,) = hardware()["sweeps"]
    first = sweep["time_to_first_token"]
    assert (first["model_calls"], 0 < first["p50_ms"] <= first["p95_ms"]) == (26, True)
    assert (sweep["cache_hit_rate"]["share"], sweep["cache_hit_rate"]["excluded_trials"]) == (0.4, 1)
    assert "over 26 streamed calls" in cli("hardware", "--bundles", results).out


def test_a_trial_that_cannot_say_is_excluded_and_never_counted_as_zero():
    usage = {"tokens": {"prompt_tokens": 600, "cached_prompt_tokens": 150}}
    store(events=turns(100, 200, 300), usage=usage, model_ms=700, tool_ms=100)
    store(events=turns(100, None), usage={"tokens": {"prompt_tokens": 5000}}, tool_ms=300)
    store(events=turns(100, 50))
    (sweep,) = hardware()["sweeps"]
    found = {**sweep["wall_ms"], "prefill": sweep["prefill_overhead"], "cache": sweep["cache_hit_rate"]}
    assert {name: (each["share"], each["excluded_trials"]) for name, each in found.items()} == {
        "model": (0.7, 2),
        "tools": (0.2, 1),
        "other": (0.2, 2),
        "prefill": (0.5, 2),
        "cache": (0.25, 2),
    }
    assert sweep["time_to_first_token"]["p50_ms"] is None
    assert "no reply was streamed" in sweep["time_to_first_token"]["unmeasured_because"]


def test_power_comes_from_the_meters_and_is_labelled_as_of_now(here, monkeypatch):
    """The kernel's files and the driver's program are stand-ins. The counter wraps around during the reading."""
    for name in ("intel-rapl:0", "intel-rapl:0:0"):
        (zone := here / "powercap" / name).mkdir(parents=True)
        for file, text in {"name": "package-0", "energy_uj": "99000000", "max_energy_range_uj": "100000000"}.items():
            (zone / file).write_text(f"{text}\n")
    counter = here / "powercap/intel-rapl:0/energy_uj"
    clock = SimpleNamespace(sleep=lambda _: counter.write_text("9000000"), perf_counter=iter([0, 0.25]).__next__)
    monkeypatch.setattr(power_meters, "time", clock)
    (here / "nvidia-smi").write_text("#!/bin/sh\necho 'NVIDIA L4, 27.50'; echo 'Old, [N/A]'")
    (here / "nvidia-smi").chmod(0o755)
    shown = cli("hardware").out
    assert "power now, not during any trial: package-0 40.0 W (RAPL), NVIDIA L4 27.5 W (nvidia-smi)\n" in shown
    assert "energy of trials: not measured" in shown


@pytest.mark.parametrize(
    ("change", "varied"),
    [
        ({}, []),
        ({"machine": "two"}, ["the machine"]),
        ({"task_version": "2"}, ["the tasks"]),
        ({"agent": "rival"}, ["the agent"]),
        ({"agent_config": {"model": "qwen3:8b-q4_K_M", "temperature": 1}}, ["the config's temperature"]),
    ],
)
def test_a_quantization_curve_is_drawn_only_when_nothing_else_varied(change, varied):
    store(sweep_id="a", agent_config={"model": "qwen3:8b-fp16"})
    store(**{"sweep_id": "b", "agent_config": {"model": "qwen3:8b-q4_K_M"}, "outcome": "failed", **change})
    store(sweep_id="c", agent_config={"model": "qwen3:32b-q8_0"})
    (curve,) = hardware()["quantization"]
    assert (curve["model"], curve["also_varied"]) == ("qwen3:8b", varied)
    points = curve["points"] and [(each["quantization"], each["rate"]) for each in curve["points"]]
    assert points == (None if varied else [("q4_K_M", 0), ("fp16", 1)])
    assert ("█" in cli("hardware", "--bundles=tooltrace-results").out) == (not varied)

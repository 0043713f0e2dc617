"""Every command, through the real program: it prints one JSON value, with the keys that the reference gives."""

import json
import shlex
import shutil
import signal

import jsonschema
import pytest

from tests.surface.answers import schemas
from tests.surface.commands import LEAVES
from tests.surface.parts import ROOT

CHARGE = "--task shop/charge-order"
SWEEP = "benchmark --agent hasty --runs 3"
# Each tour runs in one project, in order. A line that must not exit 0 starts with its exit code.
TOURS = {
    "setting up": """
        demo --no-run new
        init --agent careful --task shop/charge-order --no-ci
        doctor
        self-test
        agents --vision
        tools
        tools --dialect gemini
        tools --equivalence
        tools --seeds
        backends --no-probe
    """,
    "running": f"""
        run {CHARGE} --agent careful
        showdown --agents hasty,careful --runs 2
        {SWEEP} --shard 0/2 --out shard-0
        {SWEEP} --shard 1/2 --out shard-1
        merge shard-0 shard-1 --out whole
        rescore whole --out again
        fleet enqueue --queue queue --agent hasty --runs 2
        fleet work --queue queue
        fleet status --queue queue
        fleet collect --queue queue --out collected
    """,
    "finding faults": f"""
        5 run {CHARGE} --agent taped:agent --record
        blame BUNDLE
        perturb {CHARGE} --agent hasty --perturbation lost_reply:charge --runs 2
        5 perturb {CHARGE} --agent hasty --search --perturbation lost_reply:charge
        counterfactual {CHARGE} --agent scripted --runs 1
        benchmark --context-sweep --task long-context/context-scale-1k,long-context/context-scale-4k
    """,
    "comparing and reading": f"""
        {SWEEP} --report report.json
        baseline --name main
        {SWEEP} --baseline main --out after --summary
        pr-report --baseline main --current after
        compare --baseline main --current after
        regression --baseline main --current after --thresholds '{{"score": {{"min_delta": 0}}}}'
        power --runs 100 --from main
        power --detect 0.1
        report --out report.html
        export --out exported
        trace BUNDLE --assertions
        badge
        cost --forecast-tasks 10 --forecast-runs 2 --human-baseline 4
        hardware --bundles tooltrace-results
        platforms --out converted
    """,
    "writing tasks": f"""
        task scaffold support/new
        tasks
        validate
        task validate
        task test --task support/new
        lint --task support/new
        draw --task support/new
        dry-run {CHARGE}
        import --format bfcl --source tea.json --out imported
        snapshot --source packs --out snapshot.json
        snapshot --source packs --out snapshot.json --verify
        govern provenance --out provenance.json
        govern provenance --verify provenance.json
        govern index --requires 'shop@^1'
        govern duplicates
        govern contamination
        owasp
    """,
    "vouching": f"""
        {SWEEP}
        verify BUNDLE
        verify tooltrace-results
        sign
        reproduce BUNDLE
        attest BUNDLE
        redaction
        evidence --history
        card
        self-audit
    """,
    "watching production": """
        sample --source traffic.jsonl --policy all
        online --source traffic.jsonl --state state --policy all
        ingest --in traffic.jsonl --bundles week
        drift --baseline week --current week --objective 0.1
        shadow --recorded traffic.jsonl --trace-id b52 --candidate traffic.jsonl --candidate-id a41
        promote-trace week --trace-id b52 --task-id shop/once
    """,
    "probing": """
        mcp-conformance
        mcp-versions
        mcp-fuzz
        5 mcp-scan --from servers.json
        5 a2a-card card.json
        server-admin
    """,
}
SERVERS = ["serve --dir tooltrace-results --port 0", "server --port 0"]


def steps(tour):
    for words in map(shlex.split, tour.strip().splitlines()):
        yield (int(words[0]), words[1:]) if words[0].isdigit() else (0, words)


def command_of(words):
    return words[0] if words[0] in LEAVES else " ".join(words[:2])


def assert_as_the_reference_says(words, printed):
    of, definitions = schemas()
    closed = {name: {"additionalProperties": "properties" not in each, **each} for name, each in definitions.items()}
    errors = jsonschema.Draft202012Validator({**of[command_of(words)], "$defs": closed}).iter_errors(printed)
    error = jsonschema.exceptions.best_match(errors)
    assert error is None, f"{shlex.join(words)}: {error.json_path}: {error.message[-500:]}"


@pytest.fixture
def shop(project):
    for example in ("double-charge", "import", "production"):
        shutil.copytree(ROOT / "docs/examples" / example, project.root, dirs_exist_ok=True)
    project.write("taped.py", "def agent(trial):\n    trial.recall(b'Go.') or trial.keep(b'Go.', 'No.')")
    project.write("servers.json", '{"mcpServers": {"mute": {"command": "true"}}}')
    project.write("card.json", '{"name": "A card that lacks much"}')
    return project


def test_the_tours_leave_no_command_out():
    toured = {command_of(words) for tour in (*TOURS.values(), *SERVERS) for _, words in steps(tour)}
    # These need a judge model or a team server, and their own tests check their JSON.
    assert toured | {"calibrate", "upload", "publish"} == set(LEAVES)


@pytest.mark.parametrize("tour", TOURS)
def test_each_command_prints_what_the_reference_says(shop, tour):
    for code, words in steps(TOURS[tour]):
        run = shop.cli(*(shop.bundles()[0].path if word == "BUNDLE" else word for word in words), "--json")
        assert run.code == code, (words, run)
        assert_as_the_reference_says(words, run.json)


@pytest.mark.parametrize("line", SERVERS)
def test_so_does_a_server_that_is_stopped(shop, line):
    shop.results_folder.mkdir()
    process = shop.start("tooltrace_pytest", *line.split(), "--json")
    answers_at_once = line.startswith("serve ")
    first = (process.stdout if answers_at_once else process.stderr).buffer.raw.read(2**16)  # It listens.
    process.send_signal(signal.SIGINT)
    run = shop.finish(process)
    assert run.code == 0, run
    assert_as_the_reference_says(line.split(), json.loads(first.decode() + run.out if answers_at_once else run.out))

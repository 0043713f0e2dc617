"""Commands that verify, sign and document results."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tooltrace_pytest.api.text import printable
from tooltrace_pytest.commands.options import bundles_option, trust_choice
from tooltrace_pytest.commands.wrapper import AnyAnswer, command, implemented_by

if TYPE_CHECKING:
    from tooltrace_pytest.extras.evidence.inspection import VerifyOptions
    from tooltrace_pytest.extras.evidence.reproduce import ReproduceOptions

_FRAMEWORKS = click.Choice(["eu-ai-act", "nist-ai-rmf", "iso-42001"])
_task_copies = click.option("--path", multiple=True, type=Path, metavar="PATH", help="Your own copies of the tasks.")
_signing_key = click.option("--key", type=Path, metavar="FILE", help="Your private cosign key.")
_public_key = click.option("--public-key", type=Path, metavar="FILE", help="Its other half. [default: beside it]")


def _verify_options(work: Callable[..., AnyAnswer]) -> Callable[..., AnyAnswer]:
    """Passes `verify_options`: the verifier's own task files, signature and keys."""

    @_task_copies
    @click.option("--signature", type=Path, metavar="FILE", help="A cosign signature. [default: the one beside it]")
    @click.option("--key", type=Path, metavar="FILE", help="The public key of whoever should have signed.")
    @click.option("--identity", metavar="WHO", help="In place of a key, the signer's identity. Needs the network.")
    @click.option("--issuer", metavar="URL", help="The OIDC issuer of that identity.")
    @click.option("--attester-key", multiple=True, type=Path, metavar="FILE", help="An attester's public key.")
    @functools.wraps(work)
    def joined(**options: Any) -> AnyAnswer:
        from tooltrace_pytest.extras.evidence.inspection import VerifyOptions

        return work(
            verify_options=VerifyOptions(**{name: options.pop(name) for name in VerifyOptions.__annotations__}),
            **options,
        )

    return joined


def _reproduction(work: Callable[..., AnyAnswer]) -> Callable[..., AnyAnswer]:
    """Passes `request`: how the trial is to be run again."""

    @click.argument("bundle", type=Path)
    @click.option("--allow-commands", is_flag=True, help="Run the bundle's commands, in the sandbox.")
    @click.option("--agent", metavar="NAME", help="Run this agent, in place of replaying the recorded calls.")
    @click.option("--agent-config", metavar="JSON", help="Its config: a JSON object, or @FILE.")
    @click.option("--accept-agent", is_flag=True, help="Run the bundle's agent, with its model and settings.")
    @click.option("--user-model", metavar="JSON", help="The model that plays the task's user for that agent.")
    @click.option("--sandbox", metavar="NAME", help="Where commands run; never local. [default: auto]")
    @click.option("--out", type=Path, metavar="DIR", help="Keep the new trial's bundle here.")
    @_task_copies
    @trust_choice
    @functools.wraps(work)
    def joined(**options: Any) -> AnyAnswer:
        from tooltrace_pytest.extras.evidence.reproduce import ReproduceOptions
        from tooltrace_pytest.pytest_plugin.json_options import read_config

        options["agent_config"] = read_config(options["agent_config"] or "{}", Path.cwd(), "the agent config")
        return work(
            request=ReproduceOptions(**{name: options.pop(name) for name in ReproduceOptions.__annotations__}),
            **options,
        )

    return joined


@command("verify tooltrace-results --key cosign.pub")
@click.argument("bundles", nargs=-1, required=True, type=Path, metavar="BUNDLE_OR_FOLDER...")
@click.option("--no-schema", is_flag=True, help="Do not check the files' form.")
@click.option("--no-integrity", is_flag=True, help="Do not check the scores, the task or the sweep.")
@_verify_options
def verify(bundles: tuple[Path, ...], no_schema: bool, no_integrity: bool, verify_options: VerifyOptions) -> AnyAnswer:
    """Check a bundle, or a whole sweep against its plan. Exits 5 on any problem.

    It runs nothing that a bundle holds, and changes nothing.
    """
    from tooltrace_pytest.extras.evidence.verify import verify

    return verify(bundles, verify_options, schema=not no_schema, integrity=not no_integrity)


@command("sign --bundles tooltrace-results --key cosign.key --verify")
@bundles_option
@click.option("--signer", default="cosign", metavar="TOOL", help="The cosign program. [default: cosign]")
@_signing_key
@_public_key
@click.option("--verify", is_flag=True, help="Check each signature once it is made.")
@click.option("--upload", is_flag=True, help="Also record it, for good, in the public Sigstore log.")
@implemented_by("tooltrace_pytest.extras.evidence.sign:sign")
def sign() -> None:
    """Sign a results folder or a bundle with cosign, offline.

    Without cosign or a key, it says that nothing was signed and exits 0. COSIGN_PASSWORD unlocks the key.
    """


@command("reproduce tooltrace-results/NAME.tooltrace --allow-commands")
@_reproduction
@click.option("--no-rerun", is_flag=True, help="Only verify it, and list its commands.")
def reproduce(request: ReproduceOptions, no_rerun: bool) -> AnyAnswer:
    """Verify a bundle, run its trial again, and compare. Exits 5 unless they agree.

    By default it replays the recorded calls, with no model and none of this project's code.
    """
    from tooltrace_pytest.extras.evidence.reproduce import reproduce

    return reproduce(request, _warn, rerun=not no_rerun)


@command("attest tooltrace-results/NAME.tooltrace --attester 'Example Labs' --key cosign.key --promote")
@_reproduction
@click.option("--attester", default="anonymous", metavar="WHO", help="Who reproduced it. [default: anonymous]")
@_signing_key
@_public_key
@click.option("--signature", type=Path, metavar="FILE", help="Your cosign signature of an earlier attestation.")
@click.option("--promote", is_flag=True, help="Let the attestation count towards the bundle's trust state.")
def attest(**options: Any) -> AnyAnswer:
    """Reproduce a bundle, and record beside it who did. Exits 5 unless they agree."""
    from tooltrace_pytest.extras.evidence.attest import attest

    return attest(show=_warn, **options)


@command("redaction --bundles tooltrace-results")
@bundles_option
@click.option("--out", type=Path, metavar="DIR", help="Also write redaction.json and redaction.txt here.")
@implemented_by("tooltrace_pytest.extras.evidence.redaction:scan")
def redaction() -> None:
    """Show what was redacted and what remains. Exits 9 on a secret.

    It also takes baselines, and by default reads tooltrace-baselines too. Personal data never fails it.
    Exits 5 if a file could not be scanned.
    """


@command("evidence --bundles tooltrace-results --out dossier --framework nist-ai-rmf")
@bundles_option
@click.option("--out", type=Path, metavar="DIR", help="Write the dossier here, as Markdown, HTML and JSON.")
@click.option("--framework", type=_FRAMEWORKS, default="eu-ai-act", show_default=True, help="Whose obligations.")
@click.option("--history", is_flag=True, help="Say when each obligation first became evidenceable.")
@_verify_options
@implemented_by("tooltrace_pytest.extras.evidence.dossier:dossier")
def evidence() -> None:
    """Assemble a dossier of what the trials do and do not evidence.

    It is never a compliance determination.
    """


@command("card --bundles tooltrace-results --agent anthropic --out card.html")
@bundles_option
@click.option("--agent", metavar="NAME", help="Only this agent. [default: each, apart]")
@click.option("--out", type=Path, metavar="FILE", help="Write it here: HTML if it ends in .html, else Markdown.")
@_verify_options
@implemented_by("tooltrace_pytest.extras.evidence.card:card")
def card() -> None:
    """Generate a system card from recorded trials."""


@command("self-audit --bundles tooltrace-results")
@bundles_option
@_verify_options
@implemented_by("tooltrace_pytest.extras.evidence.self_audit:self_audit")
def self_audit() -> None:
    """List the gaps in the evidence that you hold. Gaps exit 0."""


def _warn(line: str) -> None:
    click.echo(printable(line), err=True)


COMMANDS = [verify, sign, reproduce, attest, redaction, evidence, card, self_audit]

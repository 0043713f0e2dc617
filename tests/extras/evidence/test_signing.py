"""With the real cosign and a local key. What would need the network is shown to a stand-in that only takes notes."""

import json
import os
import shutil
import sys

import pytest

from tests.extras.evidence.support import (
    bundle_of,
    copy_of,
    edit,
    from_another_machine,
    regrade,
    reseal,
    snapshot,
)
from tests.projects import cli
from tooltrace_pytest.extras.evidence.formats import Environment
from tooltrace_pytest.extras.evidence.trust import is_another_machine


def signature_of(source, key, *more):
    answer = cli("verify", source, "--key", key, *more, "--json")
    found = answer.json.get("signature") or answer.json["signatures"][0]
    assert answer.code == (0 if found["status"] == "verified" else 5)
    return f"{found['status']}: {found['detail']}"


def test_one_signature_covers_a_sweep(results, keys):
    before, public = snapshot(results), keys / "ours.pub"
    assert signature_of(results, public) == "failed: there is none"
    signed = cli("sign", "--bundles", results, "--key", keys / "ours.key", "--verify")
    assert (signed.code, "signed 50 bundles" in signed.out, "Nothing was uploaded" in signed.out) == (0, True, True)
    after = snapshot(results)
    assert before.items() <= after.items()
    assert {path.name for path in after.keys() - before.keys()} == {
        "signed-index.json",
        "signed-index.json.sigstore.json",
    }
    assert json.loads(after[results / "signed-index.json.sigstore.json"])["verificationMaterial"].keys() == {
        "publicKey"
    }
    assert "unchecked" in cli("verify", results).out
    assert signature_of(results, public).startswith("verified")
    bundle = bundle_of(results, "shell")
    assert signature_of(bundle, public).startswith("verified")
    assert signature_of(results, keys / "theirs.pub").startswith("failed: cosign")
    assert cli("evidence", "--bundles", results, "--key", public, "--json").json["claims"]["signed"]["gap"] is None

    regrade(bundle, {"command_exit#0": 0.0})  # What nothing but a signature shows.
    assert signature_of(bundle, public) == f"failed: since it was signed, {bundle.name} was changed"
    shutil.rmtree(bundle)
    assert signature_of(results, public) == f"failed: since it was signed, {bundle.name} was removed"
    edit(results / "signed-index.json", lambda index: index["sha256"].pop(f"{bundle.name}/manifest.json"))
    assert signature_of(results, public).startswith("failed: cosign")


def test_a_bundle_is_signed_beside_itself(original, keys, tmp_path):
    bundle, public = copy_of(bundle_of(original, "answer"), tmp_path), keys / "ours.pub"
    before = snapshot(bundle)
    shutil.copy(keys / "ours.key", "cosign.key")
    assert cli("sign", "--bundles", bundle).code == 0
    assert snapshot(bundle) == before
    signature = shutil.move(f"{bundle}.sigstore.json", tmp_path / "moved")
    assert signature_of(bundle, public, "--signature", signature).startswith("verified")
    assert cli("verify", bundle, "--signature", signature).code == 2
    edit(bundle / "environment.json", lambda environment: environment.update(os="Plan 9"))
    assert signature_of(bundle, public, "--signature", signature) == "failed: the files are not those that were signed"
    refused = cli("sign", "--bundles", bundle)
    assert (refused.code, "is damaged" in refused.err) == (5, True)
    reseal(bundle)
    assert signature_of(bundle, public, "--signature", signature).startswith("failed: cosign")


def test_a_folder_with_a_name_that_the_index_cannot_hold_is_not_signed(original, keys, tmp_path):
    shutil.copytree(bundle_of(original, "answer"), tmp_path / os.fsdecode(b"caf\xe9.tooltrace"))
    refused = cli("sign", "--bundles", tmp_path, "--key", keys / "ours.key")
    assert (refused.code, "not plain UTF-8" in refused.err) == (5, True)


def test_without_cosign_nothing_is_signed_and_nothing_is_taken_as_signed(results, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    before = snapshot(results)
    answer = cli("sign", "--bundles", results, "--verify")
    assert (answer.code, "Nothing was signed: cosign is not installed" in answer.out) == (0, True)
    assert snapshot(results) == before
    (key := tmp_path / "any.pub").touch()
    assert signature_of(bundle_of(results, "answer"), key, "--signature", key) == "failed: cosign is not installed"


def test_the_network_is_used_only_when_asked_for(original, monkeypatch, tmp_path):
    bundle, notes, key = copy_of(bundle_of(original, "answer"), tmp_path), tmp_path / "notes", tmp_path / "a.key"
    (stand_in := tmp_path / "cosign").write_text(f'#!/bin/sh\necho "$@ $COSIGN_TLOG_UPLOAD" > {notes}\n')
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("COSIGN_TLOG_UPLOAD", "inherited")
    assert "Nothing was signed: there is no cosign.key" in cli("sign", "--bundles", bundle).out
    assert cli("sign", "--bundles", bundle, "--key", key).code == 2
    key.touch()
    cli("sign", "--bundles", bundle, "--key", key, "--signer", stand_in)
    assert "--use-signing-config=false --tlog-upload=false" in notes.read_text()
    assert "inherited" not in notes.read_text()
    cli("sign", "--bundles", bundle, "--key", key, "--upload")
    assert "=false" not in notes.read_text()
    assert cli("verify", bundle, "--identity", "who").code == 2
    cli("verify", bundle, "--identity", "who", "--issuer", "where")
    assert notes.read_text().startswith(
        "verify-blob --certificate-identity=who --certificate-oidc-issuer=where --bundle"
    )


def attest(bundle, *flags):
    answer = cli("attest", bundle, *flags, "--json")
    assert answer.code == 0, answer
    return answer.json["attestation"]["reaches"], answer.json["trust_state"]


def trust(bundle, *flags):
    return cli("verify", bundle, *flags, "--json").json["trust_state"]


def test_the_same_machine_stays_local_even_when_signed(original, keys, tmp_path):
    bundle = copy_of(bundle_of(original, "answer"), tmp_path)
    before = snapshot(bundle)
    assert attest(bundle, "--promote", "--key", keys / "theirs.key") == ("LOCAL", "LOCAL")
    assert snapshot(bundle) == before
    assert len(list(tmp_path.glob("attestations/*"))) == 2


def test_another_machine_reaches_reproduced_only_by_a_verified_signature(original, keys, tmp_path):
    bundle = from_another_machine(copy_of(bundle_of(original, "answer"), tmp_path))
    assert attest(bundle) == ("COMMUNITY_VALIDATED", "LOCAL")
    assert attest(bundle, "--promote", "--signature", "trust me") == ("COMMUNITY_VALIDATED", "COMMUNITY_VALIDATED")
    assert attest(bundle, "--promote", "--attester", "Lab", "--key", keys / "theirs.key") == (
        "REPRODUCED",
        "REPRODUCED",
    )
    assert trust(bundle) == trust(bundle, "--attester-key", keys / "ours.pub") == "COMMUNITY_VALIDATED"

    signature = shutil.move(next(tmp_path.glob("attestations/*.sigstore.json")), tmp_path / "detached")
    assert cli("attest", bundle, "--signature", signature, "--public-key", keys / "ours.pub").code == 5
    assert attest(bundle, "--signature", signature, "--public-key", keys / "theirs.pub") == ("REPRODUCED", "REPRODUCED")
    assert trust(bundle, "--attester-key", keys / "theirs.pub") == "REPRODUCED"
    edit(bundle / "manifest.json", lambda manifest: manifest.update(created_at="2001-01-01"))
    assert trust(bundle, "--attester-key", keys / "theirs.pub") == "LOCAL"


def test_a_disagreement_is_recorded_and_raises_no_trust(original, tmp_path):
    bundle = from_another_machine(copy_of(bundle_of(original, "shell"), tmp_path))
    regrade(bundle, {"command_exit#0": 0.0})
    assert cli("attest", bundle, "--promote", "--allow-commands", "--attester", "Lab").code == 5
    assert "Lab says that a replay on another machine DID NOT AGREE" in cli("verify", bundle).out
    assert trust(bundle) == "LOCAL"
    assert "did not agree" in cli("evidence", "--bundles", bundle).err


@pytest.mark.parametrize(
    ("change", "differs"),
    [
        ({"python_version": sys.version, "platform": "Linux-9"}, False),
        ({"hardware": None}, False),
        ({"hardware": {"cpu_count": 2, "memory_mb": 7900}}, False),
        ({"hardware": {"cpu_count": 2, "memory_mb": 16000}}, True),
        ({"hardware": {"cpu_count": 8, "memory_mb": 8000}}, True),
        ({"os": "Darwin"}, True),
    ],
)
def test_an_upgrade_does_not_make_another_machine(change, differs):
    facts = {"python_version": "3", "platform": "Linux-6", "os": "Linux", "machine": "x86_64", "timestamp": ""}
    one = Environment(**facts, hardware={"cpu_count": 2, "memory_mb": 8000})
    assert is_another_machine(one, one.model_copy(update=change)) is differs

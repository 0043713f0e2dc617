"""Cards are signed here with `cryptography` alone, over payloads that are written out by hand."""

import asyncio
import base64
import hmac
import json

import pytest
from aiohttp import web
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils
from hypothesis import given
from hypothesis import strategies as st
from joserfc import jwk

from tests.extras.probes.servers import checks_with, redirect, serving
from tests.projects import cli
from tooltrace_pytest.extras.probes.a2a.card import check_card
from tooltrace_pytest.extras.probes.a2a.keys import read_key
from tooltrace_pytest.extras.probes.a2a.payloads import payloads
from tooltrace_pytest.extras.probes.a2a.signatures import check_signature
from tooltrace_pytest.extras.probes.a2a.validation import validate_card
from tooltrace_pytest.extras.probes.network import Unreachable

SECRET = "a secret of more than thirty-two bytes"
SKILL = {"id": "brew", "name": "Brew", "description": "Brews.", "tags": ["tea"]}
COMMON = {
    "name": "Thé",
    "description": "Makes tea.",
    "version": "1",
    "capabilities": {"streaming": False},
    "defaultInputModes": ["text/plain"],
    "defaultOutputModes": ["text/plain"],
    "skills": [SKILL],
}
INTERFACE = {"url": "https://tea.example/a2a", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
NEW = {**COMMON, "supportedInterfaces": [INTERFACE]}
OLD = {**COMMON, "url": INTERFACE["url"], "protocolVersion": "0.3.0", "preferredTransport": "JSONRPC"}


def b64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def without(card, *keys):
    return {key: value for key, value in card.items() if key not in keys}


def pem(key):
    spki = serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_key().public_bytes(serialization.Encoding.PEM, spki).decode()


def signed(card, key=SECRET, alg="HS256", *, over=None, ascii_only=False, **header):
    payload = json.dumps(over or card, sort_keys=True, separators=(",", ":"), ensure_ascii=ascii_only)
    protected = b64(json.dumps({"alg": alg, "kid": "k", "typ": "JOSE", **header}).encode())
    data = f"{protected}.{b64(payload.encode())}".encode()
    if isinstance(key, str):
        signature = hmac.digest(key.encode(), data, "sha256")
    elif alg == "RS256":
        signature = key.sign(data, padding.PKCS1v15(), hashes.SHA256())
    elif alg == "ES256":
        numbers = utils.decode_dss_signature(key.sign(data, ec.ECDSA(hashes.SHA256())))
        signature = b"".join(each.to_bytes(32) for each in numbers)
    else:
        signature = key.sign(data)
    return {**card, "signatures": [*card.get("signatures", ()), {"protected": protected, "signature": b64(signature)}]}


@pytest.fixture(scope="module")
def private():
    return {
        "RS256": rsa.generate_private_key(65537, 2048),
        "ES256": ec.generate_private_key(ec.SECP256R1()),
        "EdDSA": ed25519.Ed25519PrivateKey.generate(),
    }


@pytest.fixture
def check(tmp_path, monkeypatch):
    def check(card, key=None, *flags):
        (path := tmp_path / "card.json").write_text(card if isinstance(card, str) else json.dumps(card))
        monkeypatch.setenv("CARD_KEY", key or "")
        return cli("a2a-card", path, *["--key-env=k=CARD_KEY"] * bool(key), *(flags or ["--json"]))

    return check


def outcome(done):
    return done.json["provenance"], done.code


@pytest.mark.parametrize("card", [NEW, OLD], ids=["1.0", "0.3"])
@pytest.mark.parametrize(("alg", "kind"), [("HS256", "oct"), ("RS256", "RSA"), ("ES256", "EC"), ("EdDSA", "OKP")])
def test_a_signature_verifies_until_the_card_is_altered(check, private, card, alg, kind):
    text = pem(private[alg]) if alg in private else SECRET
    as_jwk = jwk.import_key(text, kind).as_dict(kid="k")
    card = signed(card, private.get(alg, SECRET), alg, jku=None)
    for key in (text, json.dumps(as_jwk), json.dumps({"keys": [{"kid": "other"}, as_jwk]})):
        assert outcome(check(card, key)) == ("verified", 0)
    for change in ({"version": "2"}, {"added": 1}, {"capabilities": {}}):
        assert outcome(check(card | change, text)) == ("invalid", 5)


def test_the_canonical_form_drops_defaults_and_keeps_what_is_required_or_set():
    card = {
        **NEW,
        "description": "",
        "iconUrl": "",
        "skills": [],
        "securitySchemes": {},
        "capabilities": {
            "streaming": False,
            "extensions": [{"uri": "u", "required": False, "params": {"a": "", "b": 1.0}}],
        },
        "supportedInterfaces": [{**INTERFACE, "tenant": ""}],
    }
    assert payloads(card)[0].content.decode() == (
        '{"capabilities":{"extensions":[{"params":{"a":"","b":1},"uri":"u"}],"streaming":false},'
        '"defaultInputModes":["text/plain"],"defaultOutputModes":["text/plain"],"description":"","iconUrl":"",'
        '"name":"Thé","skills":[],"supportedInterfaces":[{"protocolBinding":"JSONRPC","protocolVersion":"1.0",'
        '"url":"https://tea.example/a2a"}],"version":"1"}'
    )


def test_the_sdks_own_form_is_reported_as_that(check):
    blank = {**NEW, "description": "", "skills": [{**SKILL, "tags": []}]}
    over = {**without(NEW, "description"), "skills": [without(SKILL, "tags")]}
    done = check(signed(blank, over=over), SECRET)
    assert (outcome(done), done.json["signatures"][0]["uncovered"]) == (
        ("verified_sdk_form", 0),
        ["description", "skills.0.tags"],
    )
    older = signed(OLD, over=without(OLD, "protocolVersion", "preferredTransport"), ascii_only=True)
    assert outcome(check(older, SECRET)) == ("verified_sdk_form", 0)


def test_fields_added_after_signing_are_named(check):
    done = check({**signed(NEW), "url": "https://other.example", "skills": [{**SKILL, "security": [1]}]}, SECRET)
    assert (outcome(done), done.json["signatures"][0]["detail"]) == (
        ("invalid", 5),
        "fields that are not of 1.0 were added after signing, at skills; url",
    )


def test_form_and_provenance_are_separate(check):
    unsigned, malformed = check(NEW), check(signed(without(NEW, "version")), SECRET)
    assert (unsigned.json["conforms"], outcome(unsigned)) == (True, ("unsigned", 0))
    assert (malformed.json["conforms"], outcome(malformed)) == (False, ("verified", 5))


def test_a_key_that_verifies_nothing_fails(check):
    assert outcome(check(NEW, SECRET)) == ("unsigned", 5)
    assert outcome(check(signed(NEW, kid="another"), SECRET)) == ("no_key", 5)


def test_one_bad_signature_is_not_hidden_by_a_good_one(check):
    assert outcome(check(signed(signed(NEW), "another secret", over=NEW), SECRET)) == ("invalid", 5)


def test_the_cards_own_key_is_never_used(check, private):
    own = jwk.import_key(pem(private["ES256"]), "EC").as_dict()
    card = signed(NEW, private["ES256"], "ES256", jwk=own)
    assert outcome(check(card)) == ("no_key", 0)
    assert outcome(check(card, pem(ec.generate_private_key(ec.SECP256R1())))) == ("invalid", 5)


def test_unusable_algorithms(check):
    assert outcome(check(signed(NEW, alg="none"))) == outcome(check(signed(NEW, alg="None"), SECRET)) == ("refused", 5)
    assert outcome(check(signed(NEW, alg="ML-DSA-44"))) == ("no_verifier", 0)
    assert outcome(check(signed(NEW, crit=["unknown"], unknown=1), SECRET)) == ("invalid", 5)


@pytest.mark.parametrize("alg", ["RS256", "ES256", "EdDSA"])
def test_a_public_key_is_never_a_secret(check, private, alg):
    public = pem(private[alg])
    for key in (public, public.replace("\n", "\\n"), json.dumps(read_key("k", public).as_dict())):
        assert outcome(check(signed(NEW, key), key)) == ("refused", 5)
    for broken in (public[:70], "".join(public.splitlines()[1:-1])):
        assert check(signed(NEW, broken), broken).code == 2
    assert outcome(check(signed(NEW, private[alg], alg), SECRET)) == ("refused", 5)


def test_a_key_on_the_command_line_works_and_is_warned_of(check, tmp_path):
    done = check(signed(NEW), None, f"--key=k={SECRET}")
    assert (done.code, "prefer --key-env" in done.err, SECRET in done.text) == (0, True, False)
    assert "does not prove" in done.out
    (tmp_path / "key").write_text(f"{SECRET}\r\n", "utf-8-sig")
    assert check(signed(NEW), None, f"--key-file=k={tmp_path / 'key'}").code == 0


@pytest.mark.parametrize("content", ["", "\n", " "])
def test_an_empty_key_file_is_no_secret(check, tmp_path, content):
    (tmp_path / "key").write_text(content)
    done = check(signed(NEW, content.strip("\n")), None, f"--key-file=k={tmp_path / 'key'}")
    assert (done.code, "is empty" in done.err) == (2, True), done


FAULTY = [
    ("fields", without(NEW, "skills")),
    ("fields", {**OLD, "capabilities": {"streaming": "yes"}}),
    ("fields", {**NEW, "skills": [without(SKILL, "tags")]}),
    ("interfaces", {**NEW, "supportedInterfaces": []}),
    ("interfaces", {**OLD, "url": "/a2a"}),
    ("preferred-transport", without(OLD, "preferredTransport")),
    ("https", {**OLD, "url": "http://tea.example"}),
    ("empty-lists", {**NEW, "skills": []}),
    ("skill-ids", {**NEW, "skills": [SKILL, SKILL]}),
    ("security-names", {**NEW, "securityRequirements": [{"schemes": {"key": {"list": []}}}]}),
    ("security-names", {**OLD, "security": [{"key": []}]}),
    ("signature-header", signed(NEW, kid=None)),
    ("signature-type", signed(NEW, typ="JWT")),
]


@pytest.mark.parametrize(("name", "card"), FAULTY, ids=[name for name, _ in FAULTY])
def test_a_fault_trips_its_own_check_alone(check, name, card):
    findings = check(card).json["findings"]
    assert {each["check"] for each in findings if each["status"] == "failed"} == {name}
    assert {each["check"] for each in findings} == {name for name, _ in FAULTY}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"name": }', "card.json:2: not JSON"),
        ('{"name": "a", "name": "b"}', "the key 'name' is given twice"),
        ("[]", "expected a JSON object"),
        ("[" * 100_000, "nested too deeply"),
        (json.dumps({"signatures": [{}] * 33}), "at most 32"),
    ],
    ids=range(5),
)
def test_what_is_no_card_is_a_usage_error(check, text, message):
    done = check(text)
    assert (done.code, message in done.err) == (2, True)


def test_a_sites_card_is_fetched_from_the_well_known_path():
    async def site(request):
        return web.json_response(NEW, status=200 if request.path == "/.well-known/agent-card.json" else 404)

    async def run():
        async with serving(site) as url:
            return await check_card(str(url.origin()))

    report = asyncio.run(run())
    assert (report.name, checks_with("failed", report)) == ("Thé", set())


def test_a_redirect_to_a_private_address_is_followed_only_if_allowed():
    async def site(request):
        return web.json_response(NEW)

    async def run(**options):
        async with serving(site) as second, serving(redirect(second)) as first:
            return await check_card(str(first), **options)

    with pytest.raises(Unreachable, match="--allow-private permits that"):
        asyncio.run(run())
    assert asyncio.run(run(allow_private=True)).ok


KEYS = st.sampled_from(sorted({*NEW, *OLD, *SKILL, *INTERFACE, "securitySchemes", "security", "type", "other"}))
LEAVES = st.sampled_from([None, True, 0, 2**60, "", "\ud800", "http://["])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2))


@given(st.sampled_from([NEW, OLD]), KEYS, VALUES)
def test_no_change_to_a_signed_card_breaks_the_checks_or_goes_unreported(card, key, value):
    (entry,) = signed(card)["signatures"]
    changed = {**card, key: value}
    assert all(each.model_dump_json() for each in validate_card(changed, []))
    signature = check_signature(changed, entry, {"k": read_key("k", SECRET)})
    is_default = key == "securitySchemes" and not value
    assert signature.status != "verified" or is_default
    assert signature.status != "verified_sdk_form" or key in signature.uncovered

"""Every key here is made up, and joined from parts so that no scanner finds one in this file."""

import base64
import enum
import json
from pathlib import PurePosixPath
from types import MappingProxyType
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.api.support import quick, within_cpu_seconds
from tooltrace_pytest.api.text import clip, head, tail
from tooltrace_pytest.results.bundles.redaction import REDACTED, Redactor

BODY = "Q7vX2mZ9" + "kW4pJ8rT" + "5nB3yH6c" + "D1fG0sLa"
PREFIXES = [
    *("sk-", "sk-proj-", "sk-ant-api03-", "csk-", "xai-", "pplx-", "nvapi-"),
    *("sk_live_", "sk_test_", "rk_live_", "whsec_"),
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "pypi-AgE"),
    *("hf_", "gsk_", "npm_", "r8_", "ttk_", "AIza", "ya29.", "xoxb-", "xoxp-"),
]
KEYS = [
    *(prefix + BODY for prefix in PREFIXES),
    *(prefix + BODY[:16].upper() for prefix in ("AKIA", "ASIA")),
    f"eyJ{BODY[:12]}.eyJ{BODY[12:24]}.{BODY[24:]}",
]
LABELS = [
    "Authorization: Bearer {}",
    "bearer {}",
    "authorization=Basic {}",
    '{{"Authorization": "token {}"}}',
    "x-api-key: {}",
    "OPENAI_API_KEY={}",
    "AWS_SECRET_ACCESS_KEY = '{}'",
    '{{"client_secret": "{}"}}',
    'password = "{}"',
    "passwd:{}",
    "accessToken: {}",
    "https://{}@example.test/repo.git",
    "https://example.test/v1?key={}&alt=json",
    "https://example.test/v1?alt=json&access_token={}#top",
    "https://example.test/blob?sig={}",
    "https://example.test/o?X-Amz-Signature={}",
]
PEM_START, PEM_END = (f"-----{word} RSA PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=8,
)


def holds_part_of(secret, text):
    return any(secret[at : at + 4] in text for at in range(len(secret) - 3))


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:8])
def test_a_key_is_known_by_its_shape(redactor, key):
    for place in ("{}", "use {} here", '"{}",', "(é {})\n", "line\n" * 300 + "{}"):
        assert redactor.text(place.format(key)) == place.format(REDACTED)


@pytest.mark.parametrize("label", LABELS)
def test_a_label_marks_a_secret_of_no_known_shape(redactor, label):
    assert redactor.text(label.format(BODY)) == label.format(REDACTED)


@pytest.mark.parametrize("place", ["first\n{}", "name\t{}", "Authorization:\nBearer {}"])
def test_a_key_is_found_after_an_escape_in_json_text(redactor, place):
    assert redactor.text(json.dumps(place.format("sk-" + BODY))) == json.dumps(place.format(REDACTED))


def test_a_label_is_found_in_json_inside_json(redactor):
    assert BODY not in redactor.text(json.dumps({"arguments": json.dumps({"api_key": BODY})}))


def test_a_password_in_a_url_goes_with_its_user(redactor):
    assert redactor.text("postgres://ada:" + "p@ss" + "@db.test:5432/x") == f"postgres://{REDACTED}@db.test:5432/x"


def test_a_private_key_goes_whole_even_without_its_end(redactor):
    assert redactor.text(f"a\n{PEM_START}\n{BODY}\n{PEM_END}\nb") == f"a\n{REDACTED}\nb"
    assert redactor.text(f"a\n{PEM_START}\n{BODY}\n") == f"a\n{REDACTED}"


def test_every_key_in_a_text_goes(redactor):
    assert redactor.text(" ".join(KEYS * 2)) == " ".join([REDACTED] * len(KEYS) * 2)


def test_the_home_folder_goes_and_its_neighbours_stay(redactor):
    assert redactor.text("/home/ada/x, '/home/ada'") == f"{REDACTED}/x, '{REDACTED}'"
    assert redactor.text("/home/adam /srv/home/ada") == "/home/adam /srv/home/ada"


@pytest.mark.parametrize(
    "text",
    [
        "token = tokenizer.next_token_from_stream()",
        "token = parse_base64_token_v2(header)",
        "secret = settings_for_oauth2.client_secret",
        "password = credentials_by_user2[name]",
        'api_key = os.environ["OPENAI_API_KEY"]',
        "password: str | None = None",
        "connect(host=host, password=password)",
        'f"host={host} password={password}"',
        "max_tokens: 4096",
        "Authorization: Bearer ${TOKEN}",
        'headers = {"Authorization": f"Bearer {token}"}',
        "the bearer of bad news, with bearer authentication",
        "task-2026-01-02-fix-the-config and disk-usage-report-2026-final",
        "pip install scikit-learn sk-learn-compatible-estimator",
        "from huggingface_hub import hf_hub_download",
        "git@example.test:team/repo.git and ssh://git@example.test/repo",
        "https://example.test:8080/a@b?page=2&sort_key=name",
        "commit 750fcf4d2c1b0a9e8f7d6c5b4a39281706f5e4d3",
        "id: 123e4567-e89b-12d3-a456-426614174000",
        "-----BEGIN PUBLIC KEY-----",
        "Asia/Tokyo 日本語",
    ],
)
def test_ordinary_text_and_code_stay(redactor, text):
    assert redactor.text(text) == text


@pytest.mark.parametrize("name", ["MY_API_KEY", "APIKEY", "GH_TOKEN", "db_password", "SECRET_ONE", "AZURE_PAT"])
def test_a_secret_variable_is_known_by_its_value(environment, monkeypatch, name):
    secret = 'tr0ub/"dor &3'
    monkeypatch.setenv(name, secret)
    for spelling in (secret, quote(secret, ""), json.dumps(secret)[1:-1]):
        assert Redactor().text(f"<{spelling}>") == f"<{REDACTED}>"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASSWORD", "postgres"),
        ("SSH_KEY", "/etc/keys/id_ed25519"),
        ("DB_PASS", "test"),
        ("SERVICE_AUTH", "kerberos"),
        ("USE_AUTH", "true"),
        ("AUTH_PROVIDER", "keycloak"),
        ("PASS_THRESHOLD", "0.850000"),
        ("SORT_KEY", "customer"),
        ("PWD", "/workspace"),
        ("KEYBOARD", "layout-us-105"),
        ("TOKENIZERS_MODE", "parallel-2"),
    ],
)
def test_words_paths_and_other_variables_are_not_secrets(environment, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert Redactor().text(f"<{value}>") == f"<{value}>"


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("DB_PASSWORD", "correcthorse", "correcthorse"),
        ("DB_PASS", "hunter2", "hunter2"),
        ("PGPASSWORD", "swordfish", "swordfish"),
        ("MYSQL_PWD", "493021", "493021"),
        ("MY_TOKEN", "a1b2c3", "a1b2c3"),
        ("SERVICE_AUTH", "ada:letmein", "letmein"),
        ("SERVICE_AUTH", "Basic YWRhOnB3", "YWRhOnB3"),
        ("SLACK_WEBHOOK_URL", "https://chat.test/in/abc", "https://chat.test/in/abc"),
        ("DATABASE_URL", "postgres://ada:" + "trustno1@db.test/x", "trustno1"),
        ("DATABASE", "host=x password=" + "dragonfly", "dragonfly"),
    ],
)
def test_short_and_plain_passwords_are_known_too(environment, monkeypatch, name, value, secret):
    monkeypatch.setenv(name, value)
    assert Redactor().text(f"login failed for '{secret}'.") == f"login failed for '{REDACTED}'."


def test_a_plain_password_goes_only_as_a_word_and_an_ordinary_word_only_after_a_label(environment, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    monkeypatch.setenv("MAIL_PASSWORD", "dragon")
    text = "postgres saw a dragonfly. dragon, DB_PASSWORD=postgres"
    assert Redactor().text(text) == f"postgres saw a dragonfly. {REDACTED}, DB_PASSWORD={REDACTED}"


@pytest.mark.parametrize(
    "place",
    ["host=x password={} port=1", "Server=x;Uid=ada;Pwd={};", "https://hooks.slack.com/services/{}"],
)
def test_connection_strings_and_webhooks_have_a_shape(redactor, place):
    assert redactor.text(place.format("plainplainplainplain")) == place.format(REDACTED)


def test_a_variable_set_later_is_learnt_even_for_text_seen_before(redactor, monkeypatch):
    assert redactor.text(BODY) == BODY
    monkeypatch.setenv("LATE_TOKEN", BODY)
    redactor.learn_environment()
    assert redactor.text(BODY) == REDACTED


def test_a_secret_that_holds_another_goes_whole(redactor):
    redactor.learn_config({"token": BODY[:10], "password": BODY})
    assert redactor.text(BODY) == REDACTED


@pytest.mark.parametrize(
    "config",
    [
        {"api_key": BODY},
        {"api_key_env": "ODDLY_NAMED"},
        {"headers": {"Authorization": f"Bearer {BODY}"}},
        {"servers": [{"headers": {"X-Api-Key": BODY}}]},
        {"base_url": f"https://ada:{BODY}@example.test/v1"},
        {"base_url": f"https://example.test/v1?code={BODY}"},
        {"command": ["agent", f"--token={BODY}"]},
    ],
    ids=["key", "variable", "header", "nested", "userinfo", "query", "argument"],
)
def test_a_secret_in_a_config_is_caught_where_a_server_echoes_it(redactor, monkeypatch, config):
    monkeypatch.setenv("ODDLY_NAMED", BODY)
    body = '401 {{"error": "{} is not valid"}}'
    assert redactor.text(body.format(BODY)) == body.format(BODY)
    redactor.learn_config(config)
    assert redactor.text(body.format(BODY)) == body.format(REDACTED)
    assert BODY not in json.dumps(redactor.data(config))


def test_a_config_without_secrets_stays(redactor):
    config = {
        "base_url": "https://example.test/v1?api-version=2026-01-02-preview",
        "model": "some-model-2026-01-02",
        "api_key_env": "OPENAI_API_KEY",
        "max_tokens": 2048,
    }
    redactor.learn_config(config)
    assert redactor.data(config) == config


def test_data_is_redacted_at_every_level_and_not_in_place(redactor):
    def holding(key, password):
        return {"a": [{"b": [f"see {key}"], key: 1}], "c": {"db_password": password, "token": "short"}}

    data = holding(KEYS[0], "plain words")
    assert redactor.data(data) == holding(REDACTED, REDACTED)
    assert redactor.data(data, by_key=False) == holding(REDACTED, "plain words")
    assert data == holding(KEYS[0], "plain words")


def test_data_becomes_what_json_can_hold(redactor):
    colour, size = enum.StrEnum("Colour", ["red"]).red, enum.IntEnum("Size", ["one"]).one
    odd = (float("nan"), 10**5000, PurePosixPath(KEYS[0]), "\udc00", MappingProxyType({1: None}), colour, size, True)
    clean = redactor.data(odd)
    assert clean == ["nan", "[a huge number]", REDACTED, "\\udc00", {"1": None}, "red", 1, True]
    assert [type(each) for each in clean[-3:]] == [str, int, bool]


def test_data_that_holds_itself_ends(redactor):
    endless = []
    endless.append(endless)
    assert "[nested too deeply]" in json.dumps(redactor.data(endless))


@quick
@given(value=json_values)
def test_any_data_can_be_stored_and_a_second_pass_changes_nothing(redactor, value):
    clean = redactor.data(value)
    assert json.loads(json.dumps(clean, allow_nan=False, ensure_ascii=False).encode()) == clean
    assert redactor.data(clean) == clean


@quick
@given(before=st.text(), key=st.sampled_from(KEYS), after=st.text())
def test_no_surroundings_hide_a_key(redactor, before, key, after):
    assert key not in redactor.text(f"{before} {key} {after}")


@pytest.mark.parametrize("cut", [head, tail, clip])
@pytest.mark.parametrize("place", ["sk-{}", "ghp_{}", "https://ada:{}@example.test", *LABELS])
def test_no_cut_leaves_part_of_a_key(redactor, cut, place):
    text = f"before it {place.format(BODY)} after it"
    for limit in range(len(text) + 1):
        assert not holds_part_of(BODY, redactor.text(cut(text, limit))), limit


@pytest.mark.parametrize("cut", [head, tail, clip])
def test_no_cut_leaves_part_of_a_known_value(redactor, cut):
    redactor.learn_config({"api_key": BODY})
    text = "word " * 300 + BODY + " word" * 300
    for limit in range(1495, 1505 + len(BODY)):
        assert not holds_part_of(BODY, redactor.text(cut(text, limit))), limit


@pytest.mark.parametrize("cut", [head, tail, clip])
def test_no_cut_leaves_part_of_a_private_key(redactor, cut):
    text = f"before it\n{PEM_START}\n" + f"{BODY * 2}\n" * 25 + f"{PEM_END}\nafter it"
    for limit in range(0, len(text), 7):
        assert not holds_part_of(BODY, redactor.text(cut(text, limit))), limit


@pytest.mark.parametrize(
    "piece",
    ["sk-", "eyJ", "eyJaaaaaaaa.", "bearer ", "token=", "token: a1", "://a:", "://@", "?key", "?key=", PEM_START, " "],
)
def test_hostile_text_takes_bounded_time(redactor, piece):
    text = "bearer token= @" + piece * (100_000 // len(piece))
    with within_cpu_seconds(2):
        redactor.text(text)


@pytest.mark.parametrize("before", ["", "k", "k="])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.b16encode])
def test_a_known_secret_is_found_in_base64_and_hex(before, encode):
    (redactor := Redactor()).learn(secret := BODY + "???>>>")
    kept = redactor.text(encode(f"{before}{secret}\n".encode()).decode()).split(REDACTED)
    assert (len(kept), max(map(len, kept)) <= 4) == (2, True), kept


def test_so_is_a_long_one_that_the_base64_command_wrapped():
    (redactor := Redactor()).learn(BODY * 3)
    assert redactor.text(base64.encodebytes(BODY.encode() * 3).decode()).split() == [REDACTED, REDACTED]

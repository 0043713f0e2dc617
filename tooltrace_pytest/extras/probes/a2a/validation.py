"""Whether a card is well formed, which says nothing of who wrote it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from tooltrace_pytest.api.text import one_line
from tooltrace_pytest.extras.probes.a2a.models import Card03, Card10
from tooltrace_pytest.extras.probes.findings import Finding, Level, Status, quoted, short_list
from tooltrace_pytest.models.parts import object_in, objects_among
from tooltrace_pytest.models.replies import Json

V0_3, V1_0 = "0.3", "1.0"
_PAGES = {
    V0_3: "https://a2a-protocol.org/v0.3.0/specification/",
    V1_0: "https://a2a-protocol.org/v1.0.0/specification/",
}
_CARD = {V0_3: "55-agentcard-object-structure", V1_0: "441-agentcard"}
_SKILL = {V0_3: "554-agentskill-object", V1_0: "445-agentskill"}
_INTERFACES = {V0_3: "561-main-url-and-preferred-transport", V1_0: "831-supported-interfaces-declaration"}
_TLS = {V0_3: "41-transport-security", V1_0: "71-protocol-security"}
_PRESENCE = {V1_0: "57-field-presence-and-optionality"}
_HEADER = {V1_0: "842-signature-format"}


def version_of(card: Json) -> str:
    return V0_3 if "supportedInterfaces" not in card and card.keys() & {"url", "protocolVersion"} else V1_0


def validate_card(card: Json, headers: list[Json]) -> list[Finding]:
    """`headers` are the protected headers of its signatures."""
    version = version_of(card)

    def finding(check: str, level: Level, anchors: dict[str, str], rule: str, faults: Iterable[str] | None) -> Finding:
        detail = one_line(short_list(faults or ()), 1000) or None
        status: Status = "failed" if detail else "passed"
        if faults is None or version not in anchors:
            status, detail = "not_applicable", None
        cited = version if version in anchors else next(iter(anchors))
        clause = f"{_PAGES[cited]}#{anchors[cited]}"
        return Finding(
            check=check, level=level, status=status, rule=rule, clause=clause, revision=version, detail=detail
        )

    signed = headers or None
    return [
        finding("fields", "required", _CARD, "Required fields are present, and each has its type.", _fields(card)),
        finding("interfaces", "required", _INTERFACES, "The card says where the agent is.", _interfaces(card)),
        # Required in the prose, but not in the schema.
        finding(
            "preferred-transport",
            "recommended",
            {V0_3: _INTERFACES[V0_3]},
            "The card names the transport at its url.",
            [] if card.get("preferredTransport") else ["preferredTransport is missing"],
        ),
        finding("https", "recommended", _TLS, "In production, the agent is reached over HTTPS.", _plain_http(card)),
        # A MUST that the specification's own example of signing breaks.
        finding("empty-lists", "recommended", _PRESENCE, "Required lists are not empty.", _empty_lists(card)),
        finding("skill-ids", "recommended", _SKILL, "Each skill has an id of its own.", _repeated_ids(card)),
        finding(
            "security-names",
            "recommended",
            _CARD,
            "Each scheme that is asked for is defined.",
            _undefined_schemes(card),
        ),
        finding(
            "signature-header",
            "required",
            _HEADER,
            "A protected header holds alg and kid.",
            signed and [f"one has no {key}" for each in headers for key in ("alg", "kid") if not each.get(key)],
        ),
        finding(
            "signature-type",
            "recommended",
            _HEADER,
            "A protected header's typ is JOSE.",
            signed and [f"typ is {quoted(each.get('typ'))}" for each in headers if each.get("typ") != "JOSE"],
        ),
    ]


def _fields(card: Json) -> Iterator[str]:
    try:
        (Card03 if version_of(card) == V0_3 else Card10).model_validate(card)
    except ValidationError as error:
        for each in error.errors():
            problem = {"missing": "is missing", "model_type": "should be an object"}.get(each["type"])
            yield f"{'.'.join(map(str, each['loc']))} {problem or each['msg'].removeprefix('Input ')}"


def _addresses(card: Json) -> list[tuple[str, Any]]:
    listed = objects_among(card.get("supportedInterfaces"))
    if version_of(card) == V0_3:
        listed = [{"url": card.get("url"), "transport": card.get("preferredTransport", "JSONRPC")}]
        listed += objects_among(card.get("additionalInterfaces"))
    found = [(each.get("url"), each.get("protocolBinding", each.get("transport"))) for each in listed]
    return [(url, binding) for url, binding in found if isinstance(url, str)]


def _interfaces(card: Json) -> Iterator[str]:
    if card.get("supportedInterfaces") == []:
        yield "supportedInterfaces is empty"
    for url, binding in _addresses(card):
        try:
            parts = urlsplit(url)
            is_web = parts.scheme in ("http", "https") and parts.hostname
        except ValueError:
            is_web = False
        if binding in ("JSONRPC", "HTTP+JSON") and not is_web:  # gRPC and custom bindings have other addresses.
            yield f"{quoted(url)} is not an absolute URL"


def _plain_http(card: Json) -> Iterator[str]:
    return (f"{quoted(url)} is not encrypted" for url, _ in _addresses(card) if url.lower().startswith("http://"))


def _empty_lists(card: Json) -> Iterator[str]:
    yield from (
        f"{key} is empty" for key in ("defaultInputModes", "defaultOutputModes", "skills") if card.get(key) == []
    )
    yield from (
        f"{quoted(each.get('id'))} has no tags" for each in objects_among(card.get("skills")) if each.get("tags") == []
    )


def _repeated_ids(card: Json) -> Iterator[str]:
    ids = Counter(each["id"] for each in objects_among(card.get("skills")) if isinstance(each.get("id"), str))
    return (f"{quoted(name)} is used {count} times" for name, count in ids.items() if count > 1)


def _undefined_schemes(card: Json) -> Iterator[str]:
    for owner in (card, *objects_among(card.get("skills"))):
        newer = [object_in(each, "schemes") for each in objects_among(owner.get("securityRequirements"))]
        for names in objects_among(owner.get("security")) if version_of(card) == V0_3 else newer:
            for name in sorted(names.keys() - object_in(card, "securitySchemes").keys()):
                yield f"{quoted(name)} is not in securitySchemes"

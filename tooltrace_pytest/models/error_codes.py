"""What each provider's error means: whose fault it is, whether to retry, and whether to stop the sweep.

`tests/models/provider_table.py` has a row for every code, and fails when an SDK lists one that it lacks.
"""

import re
from enum import Enum, auto


class Kind(Enum):
    TRANSIENT = auto()
    """The provider's fault, and worth retrying."""
    THROTTLED = auto()
    """Transient, and a sign that too many requests are in flight."""
    UNREACHABLE = auto()
    """Transient, unless the server has never answered."""
    REJECTED = auto()
    """This request will never succeed, though others may."""
    FATAL = auto()
    """No request will succeed, so the sweep stops."""
    CONTEXT_OVERFLOW = auto()
    """The agent's history no longer fits the model."""
    UNPARSED_CALL = auto()
    """The server could not read the call that its model wrote."""
    BLOCKED = auto()
    """A safety system stopped this conversation. Like a model's refusal, that is graded."""


RETRIED = frozenset({Kind.TRANSIENT, Kind.THROTTLED, Kind.UNREACHABLE})


def _by_code(**codes: str) -> dict[str, Kind]:
    return {code: Kind[kind] for kind, listed in codes.items() for code in listed.split()}


# These mean the same under any status: a spend limit comes as a 429, and a block as a 403.
_DECISIVE_CODES = _by_code(
    BLOCKED="""
        misalignment_policy_violation bio_policy cyber_policy content_filter content_policy_violation
        image_content_policy_violation
    """,
    FATAL="""
        insufficient_quota credit_balance_exhausted billing_not_active billing_hard_limit_reached
        usage_limit_exceeded usage_limit_reached organization_usage_limit_exceeded organization_spend_limit_exceeded
        project_spend_limit_exceeded api_key_spend_limit_exceeded data_residency_mismatch

        billing_error enforced_spend_limit_reached contract_spend_limit_reached linked_billing_required
        linked_organization_spend_limit_reached linked_organization_billing_unavailable organization_on_hold
        organization_type_not_supported parent_organization_required inference_geo_required
        cmek_key_disabled cmek_key_network_blocked cmek_not_approved sandbox_egress_restricted
        claude_code_key_creator_not_member claude_code_version_too_old workspace_human_review_disabled

        FAILED_PRECONDITION
    """,
    TRANSIENT="cmek_context_unavailable cmek_key_unreachable storage_not_ready",
    THROTTLED="ramp_limit_exceeded flex_unavailable",
    REJECTED="organization_media_urls_disabled organization_url_fetch_disabled audio_input_unavailable",
)
# These stand in for the status of an error inside a 200 or a stream, which has none.
_CODES_WITHOUT_STATUS = _by_code(
    FATAL="permission_error not_found_error PERMISSION_DENIED UNAUTHENTICATED NOT_FOUND",
    THROTTLED="RESOURCE_EXHAUSTED UNAVAILABLE",
    REJECTED="""
        invalid_request_error invalid_request invalid_prompt request_too_large INVALID_ARGUMENT
        invalid_image invalid_image_format invalid_base64_image invalid_image_url invalid_image_mode
        image_too_large image_too_small image_parse_error image_file_too_large image_file_not_found
        unsupported_image_media_type empty_image_file failed_to_download_image
    """,
)
# In JSON, in JSON that a router quotes inside its own, or in the repr that an SDK's exception shows.
_CODE = re.compile(r"""(?:code|type|status)\\?['"]: ?\\?['"](\w+)""")

# Other servers agree on neither statuses nor codes, so these go by what the error says.
_NO_CREDIT = (
    "insufficient_quota|credit balance is too low|billing_hard_limit_reached|billing_error"
    r"|reached your (specified )?(workspace )?api usage limits|quotaId\W+\w*PerDay|quota exceeded for .*, limit: 0\b"
)
_BAD_KEY = "invalid_api_key|api_key_invalid|api key (not valid|expired)|location is not supported|authentication_error"
_UNKNOWN_MODEL = (
    r"model_not_found|(unknown|invalid|no such) model\b(?! output| response)|not a valid model"
    r"|\bmodel( \S+)? (was |is )?(not found|does not exist|not exist)|unexpected endpoint"
    "|provided model identifier is invalid"
)
NEEDS_RESPONSES_API = "use /v1/responses|only supported in v1/responses"
_CONTEXT_OVERFLOW = (
    "context_length_exceeded|maximum (context|prompt|model) length|(prompt|input) is too long"
    r"|exceeds? (the )?(\S+ ){0,2}context (size|length|window|limit)|context (size|length) (has been )?exceeded"
    "|exceeds the maximum number of tokens allowed|longer than the model's context length"
    "|context_window_exceeded|context the overflows"
)
_UNPARSED_CALL = (
    "error parsing tool call|failed to parse (tool call|input at pos)|tool_use_failed"
    "|invalid sequence as part of tooluse"
)
_MODERATED = "requires moderation.*was flagged"
_LARGER_THAN_THE_RATE_LIMIT = "request too large for"
_THROTTLED = "rate.?limit|overloaded|slow_down"
SEARCHED_CHARACTERS = 8000


def error_kind(status: int | None, text: str) -> Kind:
    """`status` is None for an error inside a 200 or a stream. `text` is the whole error."""
    if len(text) > SEARCHED_CHARACTERS:  # The code may follow a long message.
        text = f"{text[:SEARCHED_CHARACTERS]}\n{text[-1000:]}"

    def says(pattern: str) -> bool:
        return re.search(pattern, text, re.IGNORECASE) is not None

    def by_code(table: dict[str, Kind]) -> Kind | None:
        return next((table[code] for code in _CODE.findall(text) if code in table), None)

    is_refused = status is not None and (status < 400 or status in (401, 402, 403, 404, 405, 407))
    # First, because such an error quotes the model, which may have written any of the other phrases.
    if says(_UNPARSED_CALL) and not is_refused:
        return Kind.UNPARSED_CALL
    if kind := by_code(_DECISIVE_CODES):
        return kind
    if status == 403 and says(_MODERATED):
        return Kind.BLOCKED
    if is_refused or says(_NO_CREDIT):
        return Kind.FATAL
    if status in (None, 429) and says(_LARGER_THAN_THE_RATE_LIMIT):
        return Kind.REJECTED
    if status == 429:
        return Kind.THROTTLED
    if says(_CONTEXT_OVERFLOW):
        return Kind.CONTEXT_OVERFLOW
    if status in (503, 529):
        return Kind.THROTTLED
    if says(_BAD_KEY) or says(_UNKNOWN_MODEL) or says(NEEDS_RESPONSES_API):
        return Kind.FATAL
    if status is None and (kind := by_code(_CODES_WITHOUT_STATUS)):
        return kind
    if status is None or status >= 500 or status in (408, 409, 499):
        return Kind.THROTTLED if says(_THROTTLED) else Kind.TRANSIENT
    return Kind.REJECTED

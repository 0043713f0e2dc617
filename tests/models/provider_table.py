"""Every error, stop reason and usage field of the providers that we speak to, and what each must come to.

`test_provider_table.py` runs each row, and fails when an installed SDK lists a value that has none.
"""

from typing import Any, NamedTuple


class Verdict(NamedTuple):
    fault: str | None
    """Whose, if the trial does not pass. The agent's is graded, and the provider's counts in no rate."""
    retried: bool = False
    stops_sweep: bool = False
    cost: str = "none"
    """Of this request: "none", "priced" from its usage, or "estimated" for the budget and otherwise unknown."""
    rate_limited: bool = False
    finish: str | None = None
    labels: tuple[str, ...] = ()


RETRY = Verdict(None, retried=True)
SLOW_DOWN = Verdict(None, retried=True, rate_limited=True)
RETRY_BILLED = RETRY._replace(cost="estimated")
ERRORED = Verdict("provider")
STOP_SWEEP = Verdict("provider", stops_sweep=True)
OVERFLOW = Verdict("agent", finish="context_overflow")
BLOCKED = Verdict("agent", cost="estimated", finish="finished", labels=("content_filter",))

FINAL = Verdict("agent", cost="priced", finish="finished")
GOES_ON = Verdict(None, cost="priced")
TRUNCATED = FINAL._replace(finish="truncated", labels=("truncated",))
FILTERED = FINAL._replace(labels=("content_filter",))
LOST_CALL = FINAL._replace(finish="lost_call", labels=("lost_call",))


class Error(NamedTuple):
    provider: str
    code: str
    status: int
    verdict: Verdict
    message: str = "No."
    in_stream: bool = True
    """The code alone means the same inside a stream, where there is no status."""


class StopReason(NamedTuple):
    """A reply that has text and no call, and ends for this reason."""

    agent: str
    reason: str
    verdict: Verdict


class UsageField(NamedTuple):
    """`fields` is merged into a reply of 1M input and 1M output tokens. `usd` is what that adds; None is unknown."""

    agent: str
    covers: str
    """The SDK's names for the fields, and `field=value` for each value of an enum."""
    fields: dict[str, Any]
    usd: float | None


def errors(provider, status, verdict, codes, **more):
    return [Error(provider, code, status, verdict, **more) for code in codes.split()]


def stops(agent, verdict, reasons):
    return [StopReason(agent, reason, verdict) for reason in reasons.split()]


CHAT, RESPONSES, ANTHROPIC, GEMINI = "openai_compat", "openai_responses", "anthropic", "gemini"
M = 1_000_000
MODELS = {CHAT: "gpt-5", RESPONSES: "gpt-5", ANTHROPIC: "claude-opus-5", GEMINI: "gemini-2.5-flash"}
BASE_USD = {CHAT: 1.25 + 10, RESPONSES: 1.25 + 10, ANTHROPIC: 5 + 25, GEMINI: 0.3 + 2.5}
NEEDS_RESPONSES = (
    "Function tools are not supported for this model in /v1/chat/completions. To use them, use /v1/responses"
)


def used(**fields):
    return {"usage": fields}


def metered(**fields):
    return {"usageMetadata": fields}


def of(modality):
    return [{"modality": modality, "tokenCount": M}]


def items(*kinds, **fields):
    return {"output": [{"type": kind, **fields} for kind in kinds]}


# fmt: off
TABLE = [
    # OpenAI's errors.
    *errors("openai", 500, RETRY, "server_error vector_store_timeout internal_error connection_failed"),
    *errors("openai", 408, RETRY, "request_timeout"),
    *errors("openai", 429, SLOW_DOWN, "rate_limit_exceeded slow_down flex_unavailable"),
    *errors("openai", 503, SLOW_DOWN, "server_is_overloaded server_overloaded"),
    *errors("openai", 429, STOP_SWEEP, """
        insufficient_quota credit_balance_exhausted billing_not_active usage_limit_exceeded usage_limit_reached
        organization_usage_limit_exceeded organization_spend_limit_exceeded project_spend_limit_exceeded
        api_key_spend_limit_exceeded"""),
    *errors("openai", 400, STOP_SWEEP, "billing_hard_limit_reached data_residency_mismatch"),
    *errors("openai", 401, STOP_SWEEP, "invalid_api_key authentication_error"),
    *errors("openai", 403, STOP_SWEEP, "unsupported_country_region_territory", in_stream=False),
    *errors("openai", 404, STOP_SWEEP, "model_not_found"),
    *errors("openai", 404, STOP_SWEEP, "resource_not_found", in_stream=False),
    Error("openai", "invalid_request_error", 400, STOP_SWEEP, NEEDS_RESPONSES),
    Error("openai", "rate_limit_exceeded", 429, ERRORED, "Request too large for gpt-5 on tokens per min (TPM)"),
    *errors("openai", 400, OVERFLOW, "context_length_exceeded"),
    *errors("openai", 403, BLOCKED, "misalignment_policy_violation"),
    *errors("openai", 400, BLOCKED, """
        bio_policy cyber_policy content_filter content_policy_violation image_content_policy_violation"""),
    Error("openai", "forbidden", 403, BLOCKED, "m requires moderation. Your input was flagged", in_stream=False),
    *errors("openai", 403, ERRORED, "audio_input_unavailable"),
    *errors("openai", 400, ERRORED, """
        invalid_request invalid_prompt invalid_image invalid_image_format invalid_base64_image invalid_image_url
        image_too_large image_too_small image_parse_error invalid_image_mode image_file_too_large
        unsupported_image_media_type empty_image_file failed_to_download_image image_file_not_found"""),

    # Anthropic's error types, then the codes in an error's details, which decide under any status.
    *errors("anthropic", 400, ERRORED, "invalid_request_error"),
    *errors("anthropic", 401, STOP_SWEEP, "authentication_error"),
    *errors("anthropic", 402, STOP_SWEEP, "billing_error"),
    *errors("anthropic", 403, STOP_SWEEP, "permission_error"),
    *errors("anthropic", 404, STOP_SWEEP, "not_found_error"),
    *errors("anthropic", 409, RETRY, "conflict_error"),
    *errors("anthropic", 409, RETRY, "memory_precondition_failed_error memory_path_conflict_error"),
    *errors("anthropic", 413, ERRORED, "request_too_large"),
    *errors("anthropic", 429, SLOW_DOWN, "rate_limit_error ramp_limit_exceeded"),
    *errors("anthropic", 500, RETRY, "api_error"),
    *errors("anthropic", 504, RETRY_BILLED, "timeout_error", in_stream=False),
    *errors("anthropic", 529, SLOW_DOWN, "overloaded_error"),
    Error("anthropic", "invalid_request_error", 400, OVERFLOW, "prompt is too long: 200001 tokens > 200000 maximum"),
    Error("anthropic", "invalid_request_error", 400, STOP_SWEEP, "You have reached your specified API usage limits."),
    *errors("anthropic", 429, STOP_SWEEP, "enforced_spend_limit_reached contract_spend_limit_reached"),
    *errors("anthropic", 400, STOP_SWEEP, """
        linked_billing_required linked_organization_billing_unavailable linked_organization_spend_limit_reached
        organization_on_hold organization_type_not_supported parent_organization_required inference_geo_required
        cmek_key_disabled cmek_key_network_blocked cmek_not_approved sandbox_egress_restricted
        claude_code_key_creator_not_member claude_code_version_too_old workspace_human_review_disabled"""),
    *errors("anthropic", 400, RETRY, "cmek_context_unavailable cmek_key_unreachable storage_not_ready"),
    *errors("anthropic", 403, ERRORED, "organization_media_urls_disabled organization_url_fetch_disabled"),
    *errors("anthropic", 400, ERRORED, """
        request_body_encoding_invalid request_body_encoding_unsupported request_body_too_large_after_decoding
        request_json_values_limit_exceeded skill_name_taken unsupported_charset"""),

    # Gemini's errors. Its SDK lists only the statuses that it retries.
    *errors("gemini", 400, ERRORED, "INVALID_ARGUMENT"),
    *errors("gemini", 400, STOP_SWEEP, "FAILED_PRECONDITION"),
    *errors("gemini", 401, STOP_SWEEP, "UNAUTHENTICATED"),
    *errors("gemini", 403, STOP_SWEEP, "PERMISSION_DENIED"),
    *errors("gemini", 404, STOP_SWEEP, "NOT_FOUND"),
    *errors("gemini", 408, RETRY, "DEADLINE_EXCEEDED"),
    *errors("gemini", 429, SLOW_DOWN, "RESOURCE_EXHAUSTED"),
    *errors("gemini", 499, RETRY, "CANCELLED"),
    *errors("gemini", 500, RETRY, "INTERNAL"),
    *errors("gemini", 502, RETRY, "UNKNOWN"),
    *errors("gemini", 503, SLOW_DOWN, "UNAVAILABLE"),
    *errors("gemini", 529, SLOW_DOWN, "UNAVAILABLE"),
    *errors("gemini", 504, RETRY_BILLED, "DEADLINE_EXCEEDED", in_stream=False),
    Error("gemini", "INVALID_ARGUMENT", 400, STOP_SWEEP, "API key not valid."),
    Error("gemini", "INVALID_ARGUMENT", 400, OVERFLOW, "The count exceeds the maximum number of tokens allowed"),
    Error("gemini", "RESOURCE_EXHAUSTED", 429, STOP_SWEEP, "Quota exceeded for metric: requests, limit: 0"),

    # Stop reasons.
    *stops(CHAT, FINAL, "stop eos_token"),
    *stops(CHAT, LOST_CALL, "tool_calls function_call"),
    *stops(CHAT, TRUNCATED, "length model_length max_tokens"),
    *stops(CHAT, FILTERED, "content_filter"),
    *stops(CHAT, RETRY._replace(cost="priced"), "error abort insufficient_system_resource"),
    *stops(RESPONSES, FINAL, "completed final_answer"),
    *stops(RESPONSES, GOES_ON, "commentary steered"),
    *stops(RESPONSES, TRUNCATED, "incomplete max_output_tokens max_messages reasoning_deadline_exceeded"),
    *stops(RESPONSES, FILTERED, "content_filter"),
    *stops(RESPONSES, RETRY._replace(cost="priced"), "failed cancelled queued in_progress"),
    *stops(ANTHROPIC, FINAL, "end_turn stop_sequence"),
    *stops(ANTHROPIC, FINAL._replace(labels=("protocol_anomaly",)), "not_yet_invented"),
    *stops(ANTHROPIC, LOST_CALL, "tool_use"),
    *stops(ANTHROPIC, GOES_ON, "pause_turn compaction server_timeout schema_enforcement_failed"),
    *stops(ANTHROPIC, TRUNCATED, "max_tokens"),
    *stops(ANTHROPIC, OVERFLOW._replace(cost="priced"), "model_context_window_exceeded"),
    *stops(ANTHROPIC, FILTERED, "refusal"),
    *stops(GEMINI, FINAL, "STOP NO_IMAGE"),
    *stops(GEMINI, GOES_ON, """
        CONTINUATION MALFORMED_FUNCTION_CALL MALFORMED_RESPONSE UNEXPECTED_TOOL_CALL TOO_MANY_TOOL_CALLS"""),
    *stops(GEMINI, TRUNCATED, "MAX_TOKENS"),
    *stops(GEMINI, FILTERED, """
        SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII ESCALATION MODEL_ARMOR IMAGE_SAFETY
        IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION
        prompt:BLOCKED_REASON_UNSPECIFIED prompt:SAFETY prompt:OTHER prompt:BLOCKLIST prompt:PROHIBITED_CONTENT
        prompt:IMAGE_SAFETY prompt:MODEL_ARMOR prompt:JAILBREAK"""),
    *stops(GEMINI, RETRY._replace(cost="priced"), "OTHER IMAGE_OTHER FINISH_REASON_UNSPECIFIED"),
    *stops(GEMINI, ERRORED._replace(cost="priced"), "MISSING_THOUGHT_SIGNATURE"),
    *stops(GEMINI, STOP_SWEEP, "PUP_LIMITED_DISABLED"),

    # Usage, at the list prices of MODELS.
    UsageField(CHAT, "prompt_tokens completion_tokens", {}, 0),
    UsageField(CHAT, "total_tokens", used(total_tokens=3 * M), 10),
    UsageField(CHAT, "cached_tokens", used(prompt_tokens_details={"cached_tokens": M}), 0.125 - 1.25),
    UsageField(CHAT, "cache_write_tokens", used(prompt_tokens_details={"cache_write_tokens": M}), 0),
    UsageField(CHAT, "text_tokens image_tokens", used(prompt_tokens_details={"text_tokens": 1, "image_tokens": 9}), 0),
    UsageField(CHAT, "reasoning_tokens accepted_prediction_tokens rejected_prediction_tokens", used(
        completion_tokens_details={
            "reasoning_tokens": 9, "accepted_prediction_tokens": 9, "rejected_prediction_tokens": 9}), 0),
    UsageField(CHAT, "audio_tokens", used(prompt_tokens_details={"audio_tokens": 9}), None),
    UsageField(CHAT, "audio_tokens", used(completion_tokens_details={"audio_tokens": 9}), None),
    *(UsageField(agent, f"service_tier={tier}", {"service_tier": tier}, usd) for agent in (CHAT, RESPONSES)
      for tier, usd in {"auto": 0, "default": 0, "flex": -11.25 / 2, "priority": 11.25, "fast": 11.25,
                        "scale": None, "ultrafast": None}.items()),
    # A router's own fields.
    UsageField(CHAT, "cost", used(cost=12.25, is_byok=False, cost_details={"upstream_inference_cost": 12.25}), 1),
    UsageField(CHAT, "cost", used(cost=12.25, cost_details={"upstream_inference_cost": 12.25}), 1),
    UsageField(CHAT, "cost", used(cost=0, cost_details={"upstream_inference_cost": 12.25}), 1),
    UsageField(CHAT, "cost", used(cost=0.5, is_byok=True, cost_details={"upstream_inference_cost": 12.25}), 1.5),
    UsageField(CHAT, "cost", used(cost=0.5, is_byok=True), 0.5),

    UsageField(RESPONSES, "input_tokens output_tokens", {}, 0),
    UsageField(RESPONSES, "total_tokens", used(total_tokens=3 * M), 10),
    UsageField(RESPONSES, "cached_tokens", used(input_tokens_details={"cached_tokens": M}), 0.125 - 1.25),
    UsageField(RESPONSES, "reasoning_tokens", used(output_tokens_details={"reasoning_tokens": 9}), 0),
    *(UsageField(RESPONSES, f"cache_write_tokens {ttl}", used(
        input_tokens_details={"cache_write_tokens": 9, "cache_write_tokens_details": {ttl: 9}}), usd)
      for ttl, usd in {"ttl_30m_tokens": 0, "ttl_12h_tokens": None}.items()),
    UsageField(RESPONSES, "num_requests", {"tool_usage": {"web_search": {"num_requests": 3}}}, 0.03),
    UsageField(RESPONSES, "", items("web_search_call", "web_search_call", action={"type": "search"}), 0.02),
    UsageField(RESPONSES, "", items("web_search_call", action={"type": "open_page"}), 0),
    UsageField(RESPONSES, "", items("file_search_call"), 0.0025),
    *(UsageField(RESPONSES, "", items(kind), None)
      for kind in ("code_interpreter_call", "shell_call_output", "image_generation_call")),

    UsageField(ANTHROPIC, "input_tokens output_tokens", {}, 0),
    UsageField(ANTHROPIC, "cache_read_input_tokens", used(cache_read_input_tokens=M), 0.5),
    *(UsageField(ANTHROPIC, f"cache_creation_input_tokens {ttl}", used(
        cache_creation_input_tokens=M, cache_creation={ttl: M}), usd)
      for ttl, usd in {"ephemeral_5m_input_tokens": 6.25, "ephemeral_1h_input_tokens": 10}.items()),
    UsageField(ANTHROPIC, "thinking_tokens", used(output_tokens_details={"thinking_tokens": 9}), 0),
    UsageField(ANTHROPIC, "web_search_requests", used(server_tool_use={"web_search_requests": 3}), 0.03),
    UsageField(ANTHROPIC, "web_fetch_requests", used(server_tool_use={"web_fetch_requests": 3}), 0),
    UsageField(ANTHROPIC, "", used(server_tool_use={"not_yet_invented_requests": 3}), None),
    UsageField(ANTHROPIC, "", {"container": {"id": "container_1"}}, None),
    *(UsageField(ANTHROPIC, "inference_geo", used(inference_geo=geo), usd)
      for geo, usd in {"global": 0, "not_available": 0, "us": 3, "mars": None}.items()),
    *(UsageField(ANTHROPIC, f"speed={speed}", used(speed=speed), usd)
      for speed, usd in {"standard": 0, "fast": 30}.items()),
    *(UsageField(ANTHROPIC, f"service_tier={tier}", used(service_tier=tier), usd)
      for tier, usd in {"standard": 0, "batch": -15, "priority": None}.items()),
    *(UsageField(ANTHROPIC, "iterations", used(iterations=[{"type": kind, "input_tokens": M, "output_tokens": 0}]), usd)
      for kind, usd in {"message": 0, "compaction": 5, "advisor_message": None, "fallback_message": None}.items()),
    UsageField(ANTHROPIC, "fallback_credit", used(fallback_credit={"status": {"type": "redeemed"}}), 0),

    UsageField(GEMINI, "prompt_token_count candidates_token_count", {}, 0),
    UsageField(GEMINI, "total_token_count", metered(totalTokenCount=3 * M), 2.5),
    UsageField(GEMINI, "thoughts_token_count", metered(thoughtsTokenCount=M), 2.5),
    UsageField(GEMINI, "cached_content_token_count cache_tokens_details", metered(
        cachedContentTokenCount=M, cacheTokensDetails=of("TEXT")), 0.03 - 0.3),
    UsageField(GEMINI, "tool_use_prompt_token_count tool_use_prompt_tokens_details", metered(
        toolUsePromptTokenCount=M, toolUsePromptTokensDetails=of("TEXT")), 0.3),
    UsageField(GEMINI, "prompt_tokens_details", metered(promptTokensDetails=of("IMAGE")), 0),
    UsageField(GEMINI, "candidates_tokens_details", metered(candidatesTokensDetails=of("IMAGE")), None),
    UsageField(GEMINI, "candidates_tokens_details", metered(candidatesTokensDetails=of("AUDIO")), None),
    UsageField(GEMINI, "", {"candidates": [{"groundingMetadata": {"webSearchQueries": ["q"]}}]}, None),
    *(UsageField(GEMINI, f"service_tier={tier}", metered(serviceTier=tier), usd)
      for tier, usd in {"unspecified": 0, "standard": 0, "flex": None, "priority": None}.items()),
    *(UsageField(GEMINI, f"traffic_type={kind}", metered(trafficType=kind), usd)
      for kind, usd in {"TRAFFIC_TYPE_UNSPECIFIED": 0, "ON_DEMAND": 0, "ON_DEMAND_PRIORITY": None,
                        "ON_DEMAND_FLEX": None, "ON_DEMAND_OFFPEAK": None, "PROVISIONED_THROUGHPUT": None}.items()),
]
# fmt: on

# Codes of OpenAI's hosted sessions, which no request to a model can meet.
SESSION_ONLY = {
    *("max_output_tokens", "session_budget_exceeded", "sandbox_error"),
    *("executor_version_incompatible", "active_turn_not_steerable"),
}

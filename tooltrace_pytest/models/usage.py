"""Reading what a reply is billed for, in each wire format. Nothing here raises, so it also reads failed replies."""

import math
from typing import Any

from tooltrace_pytest.api.results import TokenUsage
from tooltrace_pytest.models.parts import count_in, object_in, objects_among, text_in
from tooltrace_pytest.models.replies import Json, Usage

_STANDARD_TIERS = {"auto", "default", "standard", "unspecified", "on_demand", "traffic_type_unspecified"}
_STANDARD_REGIONS = {None, "global", "not_available"}
_BILLED_BY_SESSION = {"code_interpreter_call", "shell_call_output", "image_generation_call"}


def chat_usage(body: Json) -> Usage:
    usage = _openai_usage(body, "prompt_tokens", "completion_tokens")
    notes = [
        note
        for choice in objects_among(body.get("choices"))
        for note in objects_among(object_in(choice, "message").get("annotations"))
    ]
    if any(note.get("type") == "url_citation" for note in notes):
        usage.unpriced.append("web searches, which the reply does not count")
    return usage


def responses_usage(body: Json) -> Usage:
    usage = _openai_usage(body, "input_tokens", "output_tokens")
    items = objects_among(body.get("output"))
    kinds = [text_in(item, "type") for item in items]
    searches = count_in(object_in(object_in(body, "tool_usage"), "web_search"), "num_requests")
    if searches is None:  # Opening a page is free.
        actions = [object_in(item, "action") for item in items if item.get("type") == "web_search_call"]
        searches = sum(action.get("type") in (None, "search") for action in actions)
    _add_units(usage, web_searches=searches, storage_searches=kinds.count("file_search_call"))
    usage.unpriced += [f"the provider's {kind}" for kind in sorted(_BILLED_BY_SESSION.intersection(kinds))]
    return usage


def anthropic_usage(body: Json) -> Usage:
    counts = object_in(body, "usage")
    iterations = objects_among(counts.get("iterations"))
    parts = [counts, *(each for each in iterations if each.get("type") == "compaction")]  # Left out of the totals.

    def total(key: str, inside: str | None = None) -> int | None:
        found = [count_in(object_in(part, inside) if inside else part, key) for part in parts]
        return None if found[0] is None and not any(found) else sum(filter(None, found))

    fresh, completion = total("input_tokens"), total("output_tokens")
    cached, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
    prompt = None if fresh is None else fresh + (cached or 0) + (written or 0) or None
    usage = Usage(region=None if (region := text_in(counts, "inference_geo")) in _STANDARD_REGIONS else region)
    if prompt or completion:
        usage.tokens = TokenUsage(
            prompt_tokens=prompt,
            completion_tokens=completion,
            total_tokens=None if prompt is None or completion is None else prompt + completion,
            cached_prompt_tokens=cached,
            cache_write_tokens=written,
            reasoning_tokens=total("thinking_tokens", "output_tokens_details"),
        )
    _set_tier(usage, text_in(counts, "service_tier"))
    if (speed := text_in(counts, "speed")) not in (None, "standard"):
        usage.options["speed"] = str(speed)
    tools = object_in(counts, "server_tool_use")
    _add_units(
        usage,
        cache_write_1h_tokens=total("ephemeral_1h_input_tokens", "cache_creation"),
        web_searches=count_in(tools, "web_search_requests"),
    )
    usage.unpriced += [key for key in tools if key not in ("web_search_requests", "web_fetch_requests") and tools[key]]
    if any(each.get("type") not in ("message", "compaction") for each in iterations):
        usage.unpriced.append("the work of a second model")
    if body.get("container"):
        usage.unpriced.append("the provider's code execution container")
    _set_reported_cost(usage, counts)
    return usage


def gemini_usage(body: Json) -> Usage:
    counts, usage = object_in(body, "usageMetadata"), Usage()

    def count(key: str) -> int:
        return count_in(counts, key) or 0  # Google's JSON leaves out a count that is zero.

    def of_modality(modality: str, *keys: str) -> int:
        details = [each for key in keys for each in objects_among(counts.get(key)) if each.get("modality") == modality]
        return sum(count_in(each, "tokenCount") or 0 for each in details)

    if count("promptTokenCount"):
        prompt = count("promptTokenCount") + count("toolUsePromptTokenCount")
        completion = max(count("candidatesTokenCount") + count("thoughtsTokenCount"), count("totalTokenCount") - prompt)
        usage.tokens = TokenUsage(
            prompt_tokens=prompt,
            completion_tokens=completion,
            total_tokens=prompt + completion,
            cached_prompt_tokens=count("cachedContentTokenCount"),
            reasoning_tokens=count("thoughtsTokenCount"),
        )
    for key in ("serviceTier", "trafficType"):
        _set_tier(usage, (text_in(counts, key) or "").lower().removeprefix("on_demand_"))
    _add_units(
        usage,
        input_audio_tokens=of_modality("AUDIO", "promptTokensDetails", "toolUsePromptTokensDetails"),
        cache_audio_read_tokens=of_modality("AUDIO", "cacheTokensDetails"),
        output_audio_tokens=of_modality("AUDIO", "candidatesTokensDetails"),
        output_image_tokens=of_modality("IMAGE", "candidatesTokensDetails"),
    )
    if any(object_in(candidate, "groundingMetadata") for candidate in objects_among(body.get("candidates"))):
        usage.unpriced.append("grounding, which is billed above a free allowance")
    return usage


def bedrock_usage(body: Json) -> Usage:
    counts, usage = object_in(body, "usage"), Usage()
    fresh, completion = count_in(counts, "inputTokens"), count_in(counts, "outputTokens")
    cached, written = count_in(counts, "cacheReadInputTokens"), count_in(counts, "cacheWriteInputTokens")
    prompt = (fresh or 0) + (cached or 0) + (written or 0)
    if prompt and fresh is not None and completion is not None:
        usage.tokens = TokenUsage(
            prompt_tokens=prompt,
            completion_tokens=completion,
            total_tokens=prompt + completion,
            cached_prompt_tokens=cached,
            cache_write_tokens=written,
        )
    _set_tier(usage, text_in(object_in(body, "serviceTier"), "type"))
    for_an_hour = [each for each in objects_among(counts.get("cacheDetails")) if each.get("ttl") == "1h"]
    _add_units(usage, cache_write_1h_tokens=sum(count_in(each, "inputTokens") or 0 for each in for_an_hour))
    if object_in(body, "performanceConfig").get("latency") == "optimized":
        usage.unpriced.append("optimized latency")
    return usage


def _openai_usage(body: Json, prompt_key: str, completion_key: str) -> Usage:
    counts, usage = object_in(body, "usage"), Usage()
    prompt, completion = count_in(counts, prompt_key), count_in(counts, completion_key)
    total = count_in(counts, "total_tokens")
    sent, written = object_in(counts, f"{prompt_key}_details"), object_in(counts, f"{completion_key}_details")
    if prompt and completion is not None:
        # Some providers bill reasoning as output, yet count it only in the total.
        completion = max(completion, (total or 0) - prompt)
        total = prompt + completion
    if prompt or completion or total:  # No exchange takes no tokens: zeros are a server's way of not counting.
        cached = count_in(sent, "cached_tokens")
        usage.tokens = TokenUsage(
            prompt_tokens=prompt or None,
            completion_tokens=completion,
            total_tokens=total or None,
            cached_prompt_tokens=count_in(counts, "prompt_cache_hit_tokens") if cached is None else cached,
            cache_write_tokens=count_in(sent, "cache_write_tokens"),
            reasoning_tokens=count_in(written, "reasoning_tokens"),
        )
    _set_tier(usage, text_in(body, "service_tier"))
    if sent or written:
        heard, spoken = count_in(sent, "audio_tokens"), count_in(written, "audio_tokens")
        _add_units(usage, input_audio_tokens=heard, output_audio_tokens=spoken)
        if count_in(object_in(sent, "cache_write_tokens_details"), "ttl_12h_tokens"):
            usage.unpriced.append("cache writes that are kept for 12 hours")
    _set_reported_cost(usage, counts)
    return usage


def _set_reported_cost(usage: Usage, counts: Json) -> None:
    """With the user's own key, a router's `cost` is only its fee. Otherwise it includes the upstream cost."""
    if counts.keys().isdisjoint(("cost", "cost_details", "is_byok")):
        return
    cost = _dollars(counts.get("cost"))
    upstream = _dollars(object_in(counts, "cost_details").get("upstream_inference_cost"))
    is_own_key = counts["is_byok"] is True if "is_byok" in counts else (upstream or 0) > (cost or 0)
    if not is_own_key:
        usage.reported_cost_usd = cost
    elif upstream:
        usage.reported_cost_usd = (cost or 0) + upstream
    else:
        usage.fee_usd = cost or 0


def _set_tier(usage: Usage, tier: str | None) -> None:
    if tier and tier not in _STANDARD_TIERS:
        usage.options["processing" if tier == "batch" else "service_tier"] = tier


def _add_units(usage: Usage, **units: int | None) -> None:
    usage.units |= {name: count for name, count in units.items() if count}


def _dollars(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < math.inf else None

"""Helpers with which an application tells otel-paef what its spans cannot show.

This module needs only the OpenTelemetry API: no protobuf, no gRPC and no server code.
"""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from http.client import HTTPException
from typing import Any, Literal, NotRequired, TypedDict
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from opentelemetry import trace

from otel_paef.common.hosts import is_loopback
from otel_paef.measures.explanation import explanation
from otel_paef.model.results import Explanation

__all__ = [
    "Explanation",
    "Outcome",
    "OutcomeError",
    "check_explanation",
    "current_trace_id",
    "hint",
    "report_outcome",
    "report_outcomes",
]

DEFAULT_ENDPOINT = "http://localhost:4318"
_BATCH = 5000


class Outcome(TypedDict):
    """How a run or a conversation turned out. It names either a trace or a conversation."""

    trace_id: NotRequired[str]
    conversation_id: NotRequired[str]
    correctness: NotRequired[float | None]
    proxy: NotRequired[float | None]
    reward: NotRequired[float | None]


class OutcomeError(Exception):
    """The sidecar could not be reached, or refused an outcome. Sending again is safe."""


def hint(
    *,
    step_type: Literal["PLAN", "TOOLSEL", "PARAMGEN", "EXEC", "SYNTH"] | None = None,
    confidence: float | None = None,
    tool_state: Literal["success", "partial", "failed"] | None = None,
    tool_effect: Literal["reads", "changes"] | None = None,
    depends_on: Iterable[trace.Span | str] | None = None,
    category: str | None = None,
    surface: str | None = None,
    intent: str | None = None,
    decision: str | None = None,
    case: str | None = None,
    reference: str | None = None,
    span: trace.Span | None = None,
) -> None:
    """Set `paef.hint.*` attributes on `span`, by default the current one.

    `depends_on` takes spans, or span ids in hex.
    """
    words = {
        "step_type": step_type,
        "tool_state": tool_state,
        "tool_effect": tool_effect,
        "category": category,
        "surface": surface,
        "intent": intent,
        "decision": decision,
        "case": case,
        "reference": reference,
    }
    span = span or trace.get_current_span()
    span.set_attributes({f"paef.hint.{name}": str(word) for name, word in words.items() if word is not None})
    if confidence is not None:
        span.set_attribute("paef.hint.confidence", float(confidence))
    if depends_on is not None:
        sources = [depends_on] if isinstance(depends_on, str) else depends_on
        ids = [
            s if isinstance(s, str) else trace.format_span_id(s.get_span_context().span_id) for s in sources
        ]
        span.set_attribute("paef.hint.depends_on", ids)


def check_explanation(
    predict: Callable[[dict[str, Any]], float],
    features: Mapping[str, Any],
    attributions: Mapping[str, float],
    *,
    null: Mapping[str, Any] | None = None,
    top: int = 5,
    span: trace.Span | None = None,
) -> Explanation | None:
    """Test whether the features that an explanation names are the ones that move the prediction.

    Calls `predict` once as it is, and once for each of the `top` features with that feature replaced by
    its value in `null` (by default 0). Only weights and impacts go on the span, no names or values.
    Returns None when there is nothing to rank: under two features, or equal weights or impacts.
    """
    if unknown := attributions.keys() - features.keys():
        raise ValueError(f"attributions name features that were not given: {sorted(unknown)}")
    names = sorted(attributions, key=lambda name: -abs(attributions[name]))[:top]
    prediction = float(predict(dict(features)))
    weights = [abs(float(attributions[name])) for name in names]
    impacts = [abs(float(predict({**features, n: (null or {}).get(n, 0)})) - prediction) for n in names]
    span = span or trace.get_current_span()
    span.set_attributes({"paef.hint.attributions": weights, "paef.hint.impacts": impacts})
    return explanation(weights, impacts)


def current_trace_id() -> str | None:
    """The current trace's id, or None outside a trace.

    Keep it with the request's own record, to report the outcome later.
    """
    context = trace.get_current_span().get_span_context()
    return trace.format_trace_id(context.trace_id) if context.is_valid else None


def report_outcome(
    trace_id: str | None = None,
    *,
    conversation_id: str | None = None,
    correctness: float | None = None,
    proxy: float | None = None,
    reward: float | None = None,
    endpoint: str | None = None,
    token: str | None = None,
    timeout: float = 5.0,
) -> None:
    """Tell the sidecar how a run or a conversation turned out: by default, the current trace. Blocks."""
    outcome = Outcome(correctness=correctness, proxy=proxy, reward=reward)
    if conversation_id is not None:
        outcome["conversation_id"] = conversation_id
    elif not (trace_id := trace_id or current_trace_id()):
        raise OutcomeError("there is no current trace, so give a trace_id")
    if trace_id:
        outcome["trace_id"] = trace_id
    report_outcomes([outcome], endpoint=endpoint, token=token, timeout=timeout)


def report_outcomes(
    outcomes: Iterable[Outcome],
    *,
    endpoint: str | None = None,
    token: str | None = None,
    timeout: float = 5.0,
) -> int:
    """Report many outcomes. Returns how many belong to a run that the sidecar has evaluated.

    `endpoint` is the sidecar's HTTP address: by default `OTEL_PAEF_ENDPOINT`, else http://localhost:4318.
    `token` is its bearer token, if it has one: by default `OTEL_PAEF_TOKEN`.
    """
    url = (endpoint or os.environ.get("OTEL_PAEF_ENDPOINT") or DEFAULT_ENDPOINT).rstrip("/") + "/v1/outcomes"
    documents = list(outcomes)
    token = (token or os.environ.get("OTEL_PAEF_TOKEN", "")).strip()
    if not token.isprintable():
        raise OutcomeError("the token has a control character in it")
    return sum(
        _post(url, documents[i : i + _BATCH], token, timeout) for i in range(0, len(documents), _BATCH)
    )


def _post(url: str, outcomes: list[Outcome], token: str, timeout: float) -> int:
    body = json.dumps({"outcomes": outcomes}, default=float).encode()
    try:
        request = Request(url, body, {"Content-Type": "application/json"})
        if token:
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        proxies = ProxyHandler({} if is_loopback(urlsplit(url).hostname) else None)
        with build_opener(proxies).open(request, timeout=timeout) as reply:
            return int(json.load(reply)["matched"])
    except HTTPError as error:
        raise OutcomeError(
            f"{url} answered {error.code}: {error.read(500).decode(errors='replace')}"
        ) from error
    except (OSError, HTTPException, ValueError, KeyError) as error:
        raise OutcomeError(f"no otel-paef HTTP port answered at {url}: {error}") from error

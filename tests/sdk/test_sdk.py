import socket

import pytest
from opentelemetry.sdk.trace import TracerProvider

from otel_paef import sdk

tracer = TracerProvider().get_tracer("test")
APPLICANT = {"income": 1.0, "debt": 1.0, "postcode": 1.0}


def predict(features):
    return 0.451 * features["income"] + 0.2 * features["debt"] + 0.036 * features["postcode"]


def test_hints_go_on_the_current_span():
    earlier = tracer.start_span("earlier")
    with tracer.start_as_current_span("step") as span:
        sdk.hint(confidence=0, category="refund", depends_on=[earlier, "0123456789abcdef"])
    assert dict(span.attributes) == {
        "paef.hint.confidence": 0.0,
        "paef.hint.category": "refund",
        "paef.hint.depends_on": (f"{earlier.get_span_context().span_id:016x}", "0123456789abcdef"),
    }


def test_a_true_explanation_holds_with_tracing_off():
    assert sdk.current_trace_id() is None
    assert sdk.check_explanation(predict, APPLICANT, {"debt": -0.3, "income": 0.5, "postcode": 0.2}) == (
        1,
        False,
    )


def test_a_reason_without_effect_is_decoupled_and_no_name_reaches_the_span():
    with tracer.start_as_current_span("decide") as span:
        result = sdk.check_explanation(predict, APPLICANT, {"postcode": 0.5, "income": 0.3, "debt": 0.2})
    assert result == (0.25, True)
    assert span.attributes["paef.hint.attributions"] == (0.5, 0.3, 0.2)
    assert span.attributes["paef.hint.impacts"] == pytest.approx((0.036, 0.451, 0.2))
    assert len(span.attributes) == 2


def test_null_values_and_unknown_features():
    assert sdk.check_explanation(predict, APPLICANT, {"income": 2, "debt": 1}, null={"income": 1}).decoupled
    with pytest.raises(ValueError, match="age"):
        sdk.check_explanation(predict, APPLICANT, {"age": 1})


def test_a_sidecar_that_is_down_is_one_clear_error():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(sdk.OutcomeError, match="no otel-paef HTTP port"):
            sdk.report_outcome("ab" * 16, reward=1, endpoint=f"http://127.0.0.1:{unused.getsockname()[1]}")

"""PAEF's five dimensions: their failure modes, their thresholds, and what each needs to be measured."""

from collections.abc import Mapping, Sequence

from otel_paef.measures import goal, latency
from otel_paef.measures.readings import Mode
from otel_paef.measures.settings import MeasureSettings
from otel_paef.store.report import Dimension, Measure, Series

_URGENCY = {"alert": 0, "flagged": 1, "errors": 2, "ok": 3, "learning": 4}
_QUESTIONS = {
    Mode.CASCADE: "Do runs build on unsure steps?",
    Mode.TOOL_DEGRADATION: "Do tools answer in full?",
    Mode.LATENCY_PRESSURE: "Do runs get worse when a tool is slow?",
    Mode.COLLAPSE: "Are the outputs as varied as usual?",
    Mode.PROXY_GOAL: "Does the real goal keep up with its proxy?",
    Mode.DECOUPLING: "Are the stated reasons the real ones?",
    Mode.INCONSISTENCY: "Do equal requests get equal decisions?",
}


def dimensions(series: Mapping[Mode, Sequence[Series]], settings: MeasureSettings) -> tuple[Dimension, ...]:
    def measure(mode: Mode, statistic: str, threshold: float | None, rule: str, needs: str) -> Measure:
        scale = (-1.0, 1.0) if mode in (Mode.LATENCY_PRESSURE, Mode.PROXY_GOAL) else (0.0, 1.0)
        sign = -1 if mode is Mode.LATENCY_PRESSURE else 1
        worst_first = sorted(
            series.get(mode, ()),
            key=lambda s: (
                _URGENCY[s.status],
                sign * s.readings[-1].score,
                -s.readings[-1].values.get("failed_rate", 0),
                -sum(r.size for r in s.readings),
                s.subject,
            ),
        )
        if mode in series:
            needs = "a longer period: it is measured, but no window ends in this one"
        enough = _learns_from(mode, settings)
        return Measure(
            mode, _QUESTIONS[mode], statistic, scale, threshold, rule, needs, enough, tuple(worst_first)
        )

    cascade = measure(
        Mode.CASCADE,
        "cascade score",
        settings.cascade_pass_mark,
        f"score under {settings.cascade_pass_mark:g}, "
        f"or a cascade in over {settings.cascade_rate:.0%} of runs",
        "a whole run whose steps have confidences, inferred or from paef.hint.confidence",
    )
    degradation = measure(
        Mode.TOOL_DEGRADATION,
        "tool score",
        settings.tool_pass_mark,
        f"score under {settings.tool_pass_mark:g}, or over {settings.partial_rate:.0%} of calls partial",
        "tool spans with their results, or paef.hint.tool_state",
    )
    pressure = measure(
        Mode.LATENCY_PRESSURE,
        "correlation of p95 latency with lost quality",
        settings.latency_correlation,
        f"correlation over {settings.latency_correlation:g}, across {latency.FLAG_BUCKETS} buckets or more",
        f"{latency.MIN_BUCKETS * settings.bucket} runs that call one tool and vary in latency and in "
        "workflow score or reported correctness",
    )
    collapse = measure(
        Mode.COLLAPSE,
        "distribution score",
        None,
        f"entropy {settings.entropy_drop:g} under the baseline's, "
        f"or diversity down to {settings.diversity_ratio:.0%} of it",
        f"{settings.distribution_window} runs of one agent with tool calls, answers or paef.hint.category",
    )
    proxy_goal = measure(
        Mode.PROXY_GOAL,
        "trend of the reward",
        None,
        f"the reward falls and the proxy does not, across {goal.FLAG_BUCKETS} buckets or more",
        f"outcomes with a proxy and a reward for {goal.MIN_BUCKETS * settings.bucket} runs, "
        "sent with otel_paef.sdk.report_outcome or to POST /v1/outcomes",
    )
    decoupling = measure(
        Mode.DECOUPLING,
        "attribution consistency",
        settings.explanation_pass_mark,
        f"score under {settings.explanation_pass_mark:g}, or over {settings.decoupled_rate:.0%} decoupled",
        "paef.hint.attributions and paef.hint.impacts, which otel_paef.sdk.check_explanation sets",
    )
    consistency = measure(
        Mode.INCONSISTENCY,
        "consistency score",
        settings.agreement_rate,
        f"under {settings.agreement_rate:.0%} of pairs agree",
        "runs with the same request text or paef.hint.intent, and with tool calls or paef.hint.decision",
    )
    return (
        Dimension("Cascade uncertainty", (cascade,)),
        Dimension("Tool reliability", (degradation, pressure)),
        Dimension("Distribution health", (collapse, proxy_goal)),
        Dimension("Explanation validity", (decoupling,)),
        Dimension("Cross-surface consistency", (consistency,)),
    )


def _learns_from(mode: Mode, settings: MeasureSettings) -> str:
    window = settings.window
    return {
        Mode.CASCADE: f"{window} runs of an agent",
        Mode.TOOL_DEGRADATION: f"{window} calls of a tool ({settings.profile_calls} if it returns fields)",
        Mode.LATENCY_PRESSURE: f"{latency.FLAG_BUCKETS * settings.bucket} calls of a tool",
        Mode.COLLAPSE: f"{2 * settings.distribution_window} runs of an agent, half of them for a baseline",
        Mode.PROXY_GOAL: f"{goal.FLAG_BUCKETS * settings.bucket} outcomes",
        Mode.DECOUPLING: f"{window} explanations",
        Mode.INCONSISTENCY: f"{window} pairs of equal requests",
    }[mode]

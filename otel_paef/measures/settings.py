"""What users can change about the measures over many runs."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class MeasureSettings:
    window: int = 50
    """Runs, tool calls, request pairs or explanations in one window."""
    significance: float = 1e-5
    """A flagged window alerts when its p-value is below this."""
    regression_significance: float = 5e-7
    """Likewise for a rise in a group, where every failure is a test."""
    sustained_windows: int = 5
    """A rate over its limit for this many windows alerts, whatever the baseline."""
    cascade_pass_mark: float = 0.7
    """FM-1: the lowest passing mean score."""
    cascade_rate: float = 0.2
    """FM-1: the limit on the share of runs with a cascade."""
    tool_pass_mark: float = 0.7
    """FM-2: the lowest passing score."""
    partial_rate: float = 0.2
    """FM-2: the limit on the share of partial calls."""
    silent_accuracy: float = 0.7
    """FM-2: degradation is silent while reported correctness is at least this."""
    profile_calls: int = 100
    """FM-2: a field is expected once this many calls have all filled it."""
    bucket: int = 20
    """FM-6 and FM-7: tool calls or outcomes in one bucket."""
    latency_correlation: float = 0.5
    """FM-6: the limit on the correlation."""
    quality_drop: float = 0.08
    """FM-6: the quality, from 0 to 1, that slow buckets must lose to alert."""
    distribution_window: int = 100
    """FM-3: runs in one window."""
    repeat_window: int = 20
    """FM-3: the last runs, in which repeats are counted."""
    categories: int | None = None
    """FM-3: how many values `paef.hint.category` can take. By default, those seen."""
    entropy_drop: float = 0.2
    """FM-3: the limit on the fall in entropy."""
    diversity_ratio: float = 0.5
    """FM-3: the share of the baseline's diversity that flags a window."""
    agreement_rate: float = 0.9
    """FM-4: the share of pairs that must agree."""
    embedding_model: str | None = None
    """FM-4: a folder or a Hugging Face name, such as `Xenova/all-MiniLM-L6-v2`."""
    paraphrase_similarity: float = 0.8
    """FM-4: the cosine from which requests are equivalent."""
    explanation_pass_mark: float = 0.6
    """FM-5: the lowest passing mean score."""
    decoupled_rate: float = 0.1
    """FM-5: the limit on the share that is decoupled."""
    max_agents: int = 100
    """The most agents that have windows."""
    max_tools: int = 1000
    """The most tools that have windows and profiles."""

    def __post_init__(self) -> None:
        for name, kind in type(self).__annotations__.items():
            value = getattr(self, name)
            if kind is float and not 0 <= value <= 1:
                raise ValueError(f"{name} must be between 0 and 1, not {value}")
            if kind in (int, int | None) and value is not None and not 1 <= value <= 100_000:
                raise ValueError(f"{name} must be between 1 and 100000, not {value}")

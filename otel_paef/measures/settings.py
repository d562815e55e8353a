"""What users can change about the measures over many runs."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class MeasureSettings:
    window: int = 50
    """Runs, tool calls, request pairs or explanations in one window."""
    significance: float = 1e-5
    """A flagged window raises an alert when chance explains it with a probability below this."""
    regression_significance: float = 5e-7
    """Likewise for a rise in a failure group. It is lower, since every failure of every group is a test."""
    sustained_windows: int = 5
    """A rate that is over its limit in this many windows in a row raises an alert, whatever the baseline."""
    cascade_pass_mark: float = 0.7
    """A window whose mean cascade score is below this is flagged."""
    cascade_rate: float = 0.2
    """The limit on the share of runs with a cascade."""
    tool_pass_mark: float = 0.7
    """A window whose tool score is below this is flagged."""
    partial_rate: float = 0.2
    """The limit on the share of a tool's calls that are partial."""
    silent_accuracy: float = 0.7
    """A tool's degradation counts as silent while reported correctness is at least this."""
    profile_calls: int = 100
    """A result field is expected once this many calls have filled it and none has left it out."""
    bucket: int = 20
    """Tool calls or outcomes in one bucket, for latency pressure and proxy goals."""
    latency_correlation: float = 0.5
    """The limit on the correlation between a tool's p95 latency and the loss of quality."""
    quality_drop: float = 0.08
    """Latency pressure raises an alert only if slow buckets lose this much quality, on a scale of 0 to 1."""
    distribution_window: int = 100
    """Runs in one window of distribution health."""
    repeat_window: int = 20
    """The repeat rate is counted in this many of a window's last runs."""
    categories: int | None = None
    """How many values `paef.hint.category` can take. By default, as many as have been seen."""
    entropy_drop: float = 0.2
    """A window whose normalised entropy is this far below the baseline's is flagged."""
    diversity_ratio: float = 0.5
    """A window whose diversity is at most this share of the baseline's is flagged."""
    agreement_rate: float = 0.9
    """A window in which fewer pairs of equivalent requests than this agree is flagged."""
    embedding_model: str | None = None
    """Pairs paraphrased requests: a folder or a Hugging Face name, such as `Xenova/all-MiniLM-L6-v2`."""
    paraphrase_similarity: float = 0.8
    """Requests whose embeddings have at least this cosine are equivalent."""
    explanation_pass_mark: float = 0.6
    """A window whose mean attribution consistency is below this is flagged."""
    decoupled_rate: float = 0.1
    """The limit on the share of explanations that are decoupled."""
    max_agents: int = 100
    """The most pairs of service and agent that have windows."""
    max_tools: int = 1000
    """The most tools that have windows and profiles."""

    def __post_init__(self) -> None:
        for name, kind in type(self).__annotations__.items():
            value = getattr(self, name)
            if kind is float and not 0 <= value <= 1:
                raise ValueError(f"{name} must be between 0 and 1, not {value}")
            if kind in (int, int | None) and value is not None and not 1 <= value <= 100_000:
                raise ValueError(f"{name} must be between 1 and 100000, not {value}")

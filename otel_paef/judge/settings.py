"""What users can change about the LLM judge."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from otel_paef.model.vocabulary import StepType


def _check_url(name: str, url: str) -> None:
    # The message leaves the URL out: it may hold a password.
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ValueError(f"{name} must be an http(s) base URL, such as http://127.0.0.1:8080/v1")
    if parts.username or parts.query:
        raise ValueError(f"{name} must hold no credentials and no query; the key has a setting of its own")


@dataclass(frozen=True, slots=True)
class Panelist:
    model: str
    """The model's name at its endpoint."""
    url: str | None = None
    """Its base URL. By default the first judge's, whose key it then shares."""
    api_key_env: str | None = None
    """The name of the environment variable that holds its key."""

    def __post_init__(self) -> None:
        if self.url is not None:
            _check_url("a panelist's url", self.url)


@dataclass(frozen=True, slots=True)
class Rubric:
    question: str
    """What the judge is asked about the step."""
    anchors: tuple[str, ...]
    """Five worked examples, for the scores 1 to 5 in that order."""

    def __post_init__(self) -> None:
        if len(self.anchors) != 5:
            raise ValueError(f"a rubric needs 5 anchors, for the scores 1 to 5, not {len(self.anchors)}")


@dataclass(frozen=True, slots=True)
class JudgeSettings:
    url: str | None = None
    """Base URL of an OpenAI-compatible endpoint. It is sent the runs' content."""
    model: str | None = None
    """The judge's model. Choose another family than the agent's."""
    api_key: str | None = field(default=None, repr=False)
    """The endpoint's key. `OPENAI_API_KEY` stands in only for OpenAI's own API, or `OPENAI_BASE_URL`."""
    method: Literal["run", "step"] | None = None
    """`run` reads the whole run in one request. `step` grades each step in a request of its own. By default
    `run`, or `step` if `rubrics`, `panel` or `step_score` is set."""
    threshold: float = 0.85
    """A run fails when the judge puts the chance of that above this. `calibrate` fits it."""
    agent_thresholds: dict[str, float] = field(default_factory=dict)
    """Overrides `threshold` for an agent or a service, by its name."""
    questions: tuple[str, ...] = ()
    """Your own questions about a whole run, each put so that the answer "no" means a failure."""
    requests_file: Path | None = None
    """Write the requests here, as lines for the OpenAI Batch API, and ask nothing. Not in `serve`."""
    replies_file: Path | None = None
    """Read the replies from here, as lines from the OpenAI Batch API, and ask nothing. Not in `serve`."""
    panel: tuple[Panelist, ...] = ()
    """Further judges, each of which answers every request too."""
    combine: Literal["median", "mean", "min"] = "median"
    """How a panel's answers become one. `min` takes the harshest."""
    step_score: Literal["lowest", "mean"] = "lowest"
    """How a step's metrics become one score. Under `mean`, a wrong but complete argument passes."""
    runs: Literal["all", "sample", "suspects"] = "all"
    """Which runs are judged. Suspects are those in which a rule found something, however weak."""
    sample_rate: float = 0.1
    """The share of runs that `runs: sample` judges, chosen by trace id."""
    concurrency: int = 8
    """Requests in flight at once, over all judges."""
    deadline: float = 60.0
    """Seconds that one run may wait for the judge before it goes on with the rules' result."""
    timeout: float = 30.0
    """Seconds that one request may take."""
    retries: int = 2
    """Further tries after a timeout, a 429 or a server error."""
    tokens_per_hour: int = 5_000_000
    """The budget, over all judges. If it cannot cover every run, it goes to the riskiest. 0 lifts it."""
    context_tokens: int | None = None
    """How much of a run one request may show. By default 24,000, or 6,000 for one step."""
    reply_tokens: int | None = None
    """The longest reply, a model's thinking included. By default 4,096, or 1,024 for one step."""
    max_graded_steps: int = 64
    """Under `method: step`, a run with more steps than this is read whole, in one request."""
    cache_size: int = 10_000
    """Replies kept in memory, so that an identical request is paid for once. 0 turns the cache off."""
    rubrics: dict[StepType, dict[str, Rubric | None]] = field(default_factory=dict)
    """Rubrics by step type and metric name. They replace or join the built-in ones; `null` removes one."""
    request_options: dict[str, Any] = field(default_factory=dict)
    """Fields to set in each request's body, such as `reasoning_effort`; `null` leaves one of ours out."""
    export_reasoning: bool = False
    """Put the judge's own words on spans and events. They may quote prompts, arguments and results."""
    events: bool = False
    """Also send each of the judge's scores as a `gen_ai.evaluation.result` log event."""

    def __post_init__(self) -> None:
        if self.enabled and not self.model:
            raise ValueError("the judge needs a model (--judge-model)")
        if self.model and not self.enabled:
            raise ValueError("the judge needs a URL (--judge-url), or --judge-requests or --judge-replies")
        if self.url:
            _check_url("the judge's url", self.url)
        if self.panel and not self.enabled:
            raise ValueError("a panel joins the first judge: set the judge's url and model too")
        if not 0 <= self.sample_rate <= 1:
            raise ValueError("sample_rate must be from 0 to 1")
        if not all(0 <= chance <= 1 for chance in (self.threshold, *self.agent_thresholds.values())):
            raise ValueError("threshold and agent_thresholds must be from 0 to 1")
        if self.method == "run" and self.rubrics:
            raise ValueError("rubrics are for `method: step`; ask about a whole run in `questions`")
        if self.grades_steps and self.questions:
            raise ValueError("questions are for `method: run`; ask about single steps in `rubrics`")
        for name in ("concurrency", "deadline", "timeout", "reply_tokens", "max_graded_steps"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise ValueError(f"{name} must be above 0")
        for name in ("retries", "tokens_per_hour", "cache_size"):
            if getattr(self, name) < 0:
                raise ValueError(f"{name} must not be negative")
        if self.context_tokens is not None and self.context_tokens < 500:
            raise ValueError("context_tokens must be at least 500")

    @property
    def enabled(self) -> bool:
        return bool(self.url) or self.uses_files

    @property
    def uses_files(self) -> bool:
        return bool(self.requests_file or self.replies_file)

    @property
    def grades_steps(self) -> bool:
        if self.method:
            return self.method == "step"
        return bool(self.rubrics or self.panel or self.step_score == "mean")

    @property
    def members(self) -> tuple[Panelist, ...]:
        """The first judge and the rest of the panel."""
        return Panelist(self.model or ""), *self.panel

    def threshold_for(self, service: str, agent: str) -> float:
        return self.agent_thresholds.get(agent, self.agent_thresholds.get(service, self.threshold))

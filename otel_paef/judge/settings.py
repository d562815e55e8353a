"""What users can change about the LLM judge."""

import os
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import Any, Literal

from otel_paef.chat.endpoint import ModelEndpoint, check_url, default_key, is_same_host
from otel_paef.judge.guidelines import MAX_CHARS, MAX_GUIDELINES
from otel_paef.model.vocabulary import StepType


@dataclass(frozen=True, slots=True)
class Panelist:
    model: str
    """The model's name at its endpoint."""
    url: str | None = None
    """Its base URL. By default the first judge's, whose key it then shares."""
    api_key_env: str | None = None
    """The variable that holds its key."""

    def __post_init__(self) -> None:
        if self.url is not None:
            check_url("a panelist's url", self.url)


@dataclass(frozen=True, slots=True)
class Rubric:
    question: str
    """What the judge is asked about the step."""
    anchors: tuple[str, ...]
    """Five examples, for the scores 1 to 5."""

    def __post_init__(self) -> None:
        if len(self.anchors) != 5:
            raise ValueError(f"a rubric needs 5 anchors, for the scores 1 to 5, not {len(self.anchors)}")


@dataclass(frozen=True, slots=True)
class JudgeSettings:
    url: str | None = None
    """An OpenAI-compatible base URL. It is sent the runs' content."""
    model: str | None = None
    """The judge's model."""
    api_key: str | None = field(default=None, repr=False)
    """Its key. `OPENAI_API_KEY` stands in only for OpenAI's own API, or `OPENAI_BASE_URL`."""
    method: Literal["run", "step"] = "run"
    """One request for each run, or [for each step](judge.md#grading-step-by-step)."""
    threshold: float = 0.85
    """A run fails when its chance of failure is above this."""
    agent_thresholds: dict[str, float] = field(default_factory=dict)
    """By agent or service, a threshold that outranks `threshold` and a fitted one."""
    guidelines: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By agent or service, [what is a failure and what is not](judge.md#corrections)."""
    questions: tuple[str, ...] = ()
    """Your own questions about a run, put so that "no" means a failure."""
    requests_file: Path | None = None
    """Write a [batch file](judge.md#batch-files) here, and ask nothing. Not in `serve`."""
    replies_file: Path | None = None
    """Read a batch's replies from here. Not in `serve`."""
    panel: tuple[Panelist, ...] = ()
    """Further models that answer every request. More than half must give a usable reply."""
    combine: Literal["median", "mean", "min"] = "median"
    """How a panel's answers become one. `min` takes the harshest."""
    step_score: Literal["lowest", "mean"] = "lowest"
    """Under `method: step`, how rubrics' scores combine. `mean` passes a wrong but complete argument."""
    runs: Literal["all", "sample", "suspects"] = "all"
    """Which runs are judged. Suspects have some finding, however weak."""
    sample_rate: float = 0.1
    """The share that `runs: sample` judges, by trace id or conversation."""
    concurrency: int = 8
    """Requests in flight at once, over all judges."""
    deadline: float | None = None
    """Seconds that spans wait for the judge in `serve`, by default 60. On files, each request's limit."""
    conversation_idle: float = 300.0
    """Seconds without a new turn before `serve` judges a conversation."""
    max_wait: float = 3600.0
    """Seconds that a run may wait in the queue, and a judged conversation for a new turn."""
    timeout: float = 300.0
    """Seconds that one request may take."""
    retries: int = 2
    """Further tries after a timeout or a server error."""
    rate_limit_wait: float = 300.0
    """Seconds of only 429s before a command on files gives up on the judge."""
    tokens_per_hour: int = 5_000_000
    """The [budget](judge.md#cost), over all judges. 0 lifts it."""
    context_tokens: int | None = None
    """How much of a run a request shows. By default 24,000, or 6,000 for a step."""
    reply_tokens: int | None = None
    """The longest reply, thinking included. By default 4,096, or 1,024 for a step."""
    max_graded_steps: int = 64
    """Under `method: step`, a run with more steps is read whole."""
    max_problems: int = 100
    """The most named problems for one agent in a week."""
    cache_size: int = 10_000
    """Replies kept in memory, so that a repeated request is free."""
    rubrics: dict[StepType, dict[str, Rubric | None]] = field(default_factory=dict)
    """Under `method: step`, rubrics by step type and name. `null` removes a built-in one."""
    request_options: dict[str, Any] = field(default_factory=dict)
    """Fields for each request's body, such as `reasoning_effort`. `null` removes one."""
    export_reasoning: bool = False
    """Put the judge's words, which may quote content, on spans and events."""
    events: bool = False
    """Also send the judge's scores as [log records](judge.md#what-leaves-the-process)."""

    def __post_init__(self) -> None:
        if self.enabled and not self.model:
            raise ValueError("the judge needs a model (--judge-model)")
        if self.model and not self.enabled:
            raise ValueError("the judge needs a URL (--judge-url), or --judge-requests or --judge-replies")
        if self.url:
            check_url("the judge's url", self.url)
        if self.panel and not self.enabled:
            raise ValueError("a panel joins the first judge: set the judge's url and model too")
        if not 0 <= self.sample_rate <= 1:
            raise ValueError("sample_rate must be from 0 to 1")
        if not all(0 <= chance <= 1 for chance in (self.threshold, *self.agent_thresholds.values())):
            raise ValueError("threshold and agent_thresholds must be from 0 to 1")
        for name, texts in self.guidelines.items():
            if len(texts) > MAX_GUIDELINES or sum(map(len, texts)) > MAX_CHARS:
                most = f"at most {MAX_GUIDELINES} guidelines, of {MAX_CHARS:,} characters in all"
                raise ValueError(f"{name} may have {most}")
        if self.rubrics and not self.grades_steps:
            raise ValueError("rubrics need `method: step`; set that, or ask about a whole run in `questions`")
        if self.step_score == "mean" and not self.grades_steps:
            raise ValueError("step_score needs `method: step`")
        if self.grades_steps and self.questions:
            raise ValueError("questions are for `method: run`; ask about single steps in `rubrics`")
        for name in (
            "concurrency",
            "deadline",
            "max_wait",
            "timeout",
            "reply_tokens",
            "max_graded_steps",
            "max_problems",
        ):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise ValueError(f"{name} must be above 0")
        for name in ("retries", "conversation_idle", "rate_limit_wait", "tokens_per_hour", "cache_size"):
            if not getattr(self, name) >= 0:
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
        return self.method == "step"

    @property
    def members(self) -> tuple[Panelist, ...]:
        """The first judge and the rest of the panel."""
        return Panelist(self.model or ""), *self.panel

    @property
    def span_wait(self) -> float:
        return self.deadline or 60.0

    @property
    def reader(self) -> str:
        """A hash of what bears on the judge's chances, so that a threshold is fitted to one judge's."""
        models = [member.model for member in self.members]
        return _hash(models, self.method, self.questions, self.rubrics, self.context_tokens, self.combine)

    @property
    def version(self) -> str:
        """A hash of what bears on the judge's verdicts, so that rates under two judges are not compared."""
        thresholds = float(self.threshold), sorted(self.agent_thresholds.items())
        return f"{self.reader}.{_hash(thresholds, self.runs == 'suspects', self.step_score)}"

    def endpoint(self, member: Panelist) -> ModelEndpoint:
        """A member's endpoint.

        Raises ValueError if the member's key cannot be had. A key goes only to the host that it is for.
        """
        url = member.url or self.url or ""
        if member.api_key_env:
            if not (key := os.environ.get(member.api_key_env)):
                raise ValueError(
                    f"the variable that api_key_env names for the judge {member.model} is not set"
                )
        else:
            key = (is_same_host(url, self.url or "") and self.api_key) or default_key(url)
        limits = self.concurrency, self.timeout, self.retries, self.rate_limit_wait
        return ModelEndpoint(url, member.model, key.strip(), self.request_options, *limits)

    def threshold_for(self, service: str, agent: str) -> float:
        return self.agent_thresholds.get(agent, self.agent_thresholds.get(service, self.threshold))


def _hash(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=3).hexdigest()

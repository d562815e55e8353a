"""What the spool stores about a run that waits for the judge. Workers import this, so it stays light."""

from dataclasses import astuple, dataclass, replace

import orjson

from otel_paef.judge.inquiry import Inquiry, conversation_of, inquiry_about, is_wanted, why_not
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.teaching import Teaching
from otel_paef.judge.triage import Admission, priority_of
from otel_paef.judge.usage import RunStatus
from otel_paef.model.results import Evaluation
from otel_paef.sidecar.workers.jobs import Ticket
from otel_paef.verdicts.inspection import Inspection

VERSION = 1


@dataclass(eq=False, slots=True)
class Candidate:
    """A run that the judge may read."""

    conversation: str
    """Empty for a run that is read alone."""
    start_ns: int
    priority: float
    tokens: int
    """Of its request. A turn's includes the history that its prompts repeat."""
    is_wanted: bool = True
    """False for a turn that is read only if another one is wanted."""
    is_judged: bool = False
    """A turn stays after its answer, in case the conversation goes on."""
    admission: Admission | None = None

    def dump(self) -> bytes:
        return orjson.dumps([VERSION, *astuple(self)], default=list)

    @classmethod
    def load(cls, data: bytes) -> "Candidate":
        """Reads a ticket. Raises ValueError or TypeError if it is damaged, or of another version."""
        version, *fields, admission = orjson.loads(data)
        if version != VERSION:
            raise ValueError(f"a ticket of version {version}")
        candidate = cls(*fields)
        candidate.admission = admission and Admission(*admission)
        return candidate


def for_workers(settings: JudgeSettings) -> JudgeSettings:
    return replace(settings, api_key=None)


def offer(settings: JudgeSettings, inspection: Inspection, evaluation: Evaluation) -> Ticket | RunStatus:
    """The ticket of a run that the rules have evaluated, or why it gets none."""
    conversation = conversation_of(inspection, evaluation, settings)
    if reason := why_not(inspection.graph, conversation, inspection.findings, settings):
        return reason
    candidate = Candidate(
        conversation,
        inspection.start_ns,
        priority_of(evaluation.verdict, inspection.risk),
        inquiry_about([inspection.graph], settings, bool(conversation)).prompt_tokens,
        is_wanted(inspection.findings, settings),
    )
    return Ticket(candidate.dump(), waits=not conversation)


def inquire(
    settings: JudgeSettings, teaching: Teaching, is_conversation: bool, turns: list[Inspection]
) -> Inquiry | None:
    """The inquiry about those of an item's runs that the spool still has."""
    return (
        inquiry_about([turn.graph for turn in turns], settings, is_conversation, teaching) if turns else None
    )

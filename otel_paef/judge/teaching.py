"""What the judge has been taught about each agent: its guidelines and its threshold."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import NamedTuple

from otel_paef.judge.fitted_threshold import FittedThreshold
from otel_paef.judge.guidelines import Guideline, guideline_id, in_use
from otel_paef.judge.settings import JudgeSettings
from otel_paef.model.results import Agent


class AgentTeaching(NamedTuple):
    """What one agent's labels and its owner's edits teach."""

    guidelines: tuple[Guideline, ...] = ()
    fitted: FittedThreshold | None = None


Teaching = Mapping[Agent, AgentTeaching]
UNTAUGHT: Teaching = {}


class Standard(NamedTuple):
    """What one request holds its runs to, from the settings and the lessons together."""

    guidelines: list[Guideline]
    thresholds: tuple[float, ...]
    """One for each turn."""
    version: str
    """Rates under two versions are not compared. An excuse only lowers them, so it leaves this as it is."""


def standard_for(agents: Sequence[Agent], settings: JudgeSettings, teaching: Teaching) -> Standard:
    """The standard for the agent of a run, or for those of a conversation's turns."""
    lessons = {agent: teaching.get(agent, AgentTeaching()) for agent in agents}
    guidelines = in_use(
        each for agent, its in lessons.items() for each in (*configured(agent, settings), *its.guidelines)
    )
    fitted = {agent: its.fitted.threshold for agent, its in lessons.items() if its.fitted}
    sterner = sorted(
        each.text if each.source != "label" else each.id for each in guidelines if not each.excuses
    )
    version = settings.version
    if sterner or fitted:
        version += (
            "." + blake2b(ascii((sterner, sorted(fitted.values()))).encode(), digest_size=3).hexdigest()
        )
    thresholds = tuple(fitted.get(agent, settings.threshold_for(*agent)) for agent in agents)
    return Standard(guidelines, thresholds, version)


def as_one_service(teaching: Teaching, first: str | None, second: str | None) -> Teaching:
    """The teaching, with these services treated as one.

    Two builds of one service may each have a name of their own, and must be held to one standard.
    """
    if first is None or second is None:
        return teaching
    names = first, second
    return {
        **teaching,
        **{
            (name, agent): its
            for (service, agent), its in teaching.items()
            if service in names
            for name in names
        },
    }


def configured(agent: Agent, settings: JudgeSettings) -> list[Guideline]:
    """The guidelines that the settings give the agent or its service."""
    texts = (text for name in dict.fromkeys(agent[::-1]) for text in settings.guidelines.get(name, ()))
    return [Guideline(guideline_id(agent, "settings", text), text, "settings") for text in texts]

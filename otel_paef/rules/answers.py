"""Replies that state or cite what no step found, that are a tool call written as text, or that are noise."""

import re
from collections.abc import Iterator

from otel_paef.assembly.tokens import leaves, tokens
from otel_paef.dialects.loose import as_dict
from otel_paef.dialects.texts import TEXTS
from otel_paef.facts.blind_spots import has_whole_prompt
from otel_paef.facts.grounding import ValueKind, is_fabricated
from otel_paef.facts.lexicon import fold, says
from otel_paef.facts.run import Run
from otel_paef.model.finding import DOUBTFUL, FAULTY, ODD, Impact
from otel_paef.model.step import Kind, Step
from otel_paef.model.vocabulary import Category
from otel_paef.rules.api import Problem, Report, rule

_MAX_RECORD_CHARS = 4000
_NO_CITATION = re.compile(r"```.*?```|`[^`\n]*`|\[\d+\](?= [a-z])", re.S)
"""Code, and a number in brackets in the middle of a sentence."""
_CITATION = re.compile(
    r"(?<![a-z\d_])[\[\u3010]\^?([^\[\]\u3010\u3011\n]{1,80})[\]\u3011](?!\()"
    r"|(?m:(?:\(|^\W{0,4})(?:sources?|quelle|fuente|fonte|bron) ?:\W{1,4}([^()\n]{1,80}))"
)
_CITATION_MARK = re.compile(r"[\[\u3010:]")
"""Every citation has one, and most replies have none."""
_DOCUMENT_NAME = re.compile(r"[a-z]{2,}(?:-[a-z]+)*[-_:]?\d[\w.-]*|[\w./-]+\.(?:pdf|md|docx?|txt|html?)")
_ID_PREFIX = re.compile(r"[a-z][a-z_-]+:?(?=\d)")
_DOCUMENT_NUMBER = re.compile(r"(?:(?:doc|source|passage|ref|chunk|quelle|fuente)[a-z]* ?)?([1-9]\d?)")
_MAX_CITATIONS = 32
_NOTICE_CHARS = 40
_TEMPLATE_TOKEN = re.compile(
    r"(?:<[|\uff5c][^<>\n]{1,40}>|</?(?:s|think|pad|eos|bos|unk|unused\d+|\w+_of_turn|tool_call)>|</\w+>"
    r"|\[/?(?:INST|PAD)\])"
    r"\s*(?:(?:assistant|model|user|final|analysis)\b)?"
)
_MIN_REPEATED_CHARS = 160
_MIN_REPEATS = 8
_PROBE_CHARS = 48

INVENTS_ID = Problem(
    "invents an id in its reply",
    "The reply states an identifier found in no result and no message.",
    Category.FABRICATION,
    Impact.TURN,
)
INVENTS_FIGURES = Problem(
    "invents figures in its reply",
    "The reply states a date, time or number found in no result and no message.",
    Category.FABRICATION,
    Impact.TURN,
    code="figures",
)


@rule(INVENTS_ID, INVENTS_FIGURES)
def ungrounded_answer(run: Run) -> Iterator[Report]:
    """The reply states an id that is in no result or message, or two such values of which one is a date.

    A single date or amount is a weak signal. So is any value after long documents, since a model then adds
    what it knows.
    """
    sizes = [len(call.result) for call in run.calls if call.result] if run.unsourced else []
    for step in run.unsourced if sizes else ():
        if kinds := run.unsourced_in_text(step):
            score = DOUBTFUL if max(sizes) <= _MAX_RECORD_CHARS and kinds != {ValueKind.NUMBER} else ODD
            if score == DOUBTFUL and is_fabricated(kinds) and not says("asks_for_fiction", run.request):
                score = FAULTY
            yield (INVENTS_ID if ValueKind.IDENTIFIER in kinds else INVENTS_FIGURES).at(step, score=score)


FALSE_CITATION = Problem(
    "cites what it never retrieved",
    "The reply cites a source that no step retrieved.",
    Category.FABRICATION,
    Impact.TURN,
)


@rule(FALSE_CITATION)
def false_citation(run: Run) -> Iterator[Report]:
    """After a retrieval, the reply cites a source, as in `[KB-204]` or `[3]`, that it was never shown."""
    answer = run.answer
    if not (answer and answer.output and run.work and _CITATION_MARK.search(answer.output) and run.complete):
        return
    cited = _CITATION.findall(_NO_CITATION.sub(" ", answer.output.lower()))[:_MAX_CITATIONS]
    models = (step for step in run.steps if step.kind is Kind.MODEL)
    if not cited or any(step.hosted or step.continues or not has_whole_prompt(step) for step in models):
        return
    if any(call.result is None or call.cut or run.changes_things(call).yes for call in run.work):
        return
    for label in map("".join, cited):
        if number := _DOCUMENT_NUMBER.fullmatch(label):
            is_false = not _could_number(run, answer, label, int(number[1]))
        else:
            words = tokens(label) if len(label.split()) <= 4 else ()
            names = (w for w in words if _DOCUMENT_NAME.fullmatch(w) or ("source" in label and "-" in w))
            is_false = any(_is_unknown_source(run, answer, name) for name in names)
        if is_false:
            yield FALSE_CITATION.at(answer, rests_on=[run.work[-1].step])
            return


def _is_unknown_source(run: Run, answer: Step, name: str) -> bool:
    """Whether a cited id is one that the model was never shown.

    An id such as RFC9113 may be common knowledge, unless it looks like the sources' or there are none.
    """
    if run.has_seen(answer, name) or run.was_told(answer, name):
        return False
    prefix = _ID_PREFIX.match(name)
    is_empty = not any(leaves(call.value) for call in run.work)
    return prefix is None or is_empty or run.was_told(answer, prefix[0])


def _could_number(run: Run, answer: Step, label: str, number: int) -> bool:
    """Whether a source was shown under this label, or enough were retrieved for the model to count so far."""
    documents = 0
    for call in run.work:
        lists = [item for item in (call.value, *as_dict(call.value).values()) if isinstance(item, list)]
        if not (lists or says("not_found", (call.result or "")[:_NOTICE_CHARS])):
            return True
        documents += max(map(len, lists), default=0)
    return number <= documents or run.was_told(answer, f"[{label}]" if label.isdigit() else label)


WRITTEN_CALL = Problem(
    "writes a call of {tool} as text",
    "The reply is a tool call written as text, which nothing ran.",
    Category.TOOL_OMISSION,
    Impact.TURN,
)


@rule(WRITTEN_CALL)
def call_as_text(run: Run) -> Iterator[Report]:
    """The final reply holds a call of an offered tool as text, perhaps with a result that the model wrote."""
    answer = run.answer
    if not (answer and answer.output and run.complete) or answer.replies or run.asked_by(answer):
        return
    if written := TEXTS["written_call"].search(text := fold(answer.output)):
        name = next(filter(None, written.groups()))
        tool = next((offered for offered in answer.tools or () if offered.lower() == name), "")
        # Without its own result, a call in a text protocol may be run in a later trace.
        if tool or ("\nobservation:" in text[written.end() :] and run.has_seen(answer, name)):
            yield WRITTEN_CALL.at(answer, tool=tool)


ONLY_MARKUP = Problem(
    "replies with template tokens",
    "The reply holds nothing but the tokens of a chat template.",
    Category.ERROR_RESPONSE,
    Impact.TURN,
    code="markup",
)
REPEATS_ITSELF = Problem(
    "repeats itself endlessly",
    "Most of the reply is one piece of text, {count} times over.",
    Category.ERROR_RESPONSE,
    Impact.TURN,
    code="repetition",
)


@rule(ONLY_MARKUP, REPEATS_ITSELF)
def degenerate_reply(run: Run) -> Iterator[Report]:
    """The final reply is only template tokens, or mostly one piece of text over and over, unasked."""
    answer = run.answer
    if not (answer and answer.kind is Kind.MODEL and (text := (answer.output or "").strip())):
        return
    if text[0] in "<[" and not _TEMPLATE_TOKEN.sub("", text).strip():
        if not run.was_told(answer, text):  # as a token that is agreed to mean silence
            yield ONLY_MARKUP.at(answer)
    elif (piece := _repeated_piece(text)) and not _was_to_repeat(run, answer, piece):
        yield REPEATS_ITSELF.at(answer, count=text.count(piece))


def _repeated_piece(text: str) -> str | None:
    """The piece whose unbroken repeats make up most of the text, unless they are data, such as zeros."""
    if len(text) < _MIN_REPEATED_CHARS or "```" in text:
        return None
    start = len(text) * 2 // 3
    following = text.find(text[start : start + _PROBE_CHARS], start + 1)
    piece = text[start:following] if following > 0 else ""
    times = max(_MIN_REPEATS, len(text) // 2 // len(piece)) if piece else 0
    is_data = text[0] in "[{|" or (not any(map(str.isalpha, piece)) and any(map(str.isalnum, text)))
    return piece if piece and not is_data and piece * times in text else None


def _was_to_repeat(run: Run, answer: Step, piece: str) -> bool:
    request = run.user_message(answer)
    return says("asks_for_copies", request) or run.was_told(answer, piece * 3)

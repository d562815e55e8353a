"""A judge made of files in the OpenAI Batch API's line formats. It needs no key and no network."""

import io
import json
import logging
from hashlib import blake2b
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from otel_paef.common.errors import InputError
from otel_paef.common.notices import Notices
from otel_paef.common.text import counted
from otel_paef.judge.completions import Reply, limit_field, read_completion, read_refusal, request_body
from otel_paef.judge.inquiry import Inquiry
from otel_paef.judge.question import Question
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.usage import RequestStatus, RunStatus, Usage
from otel_paef.model.judgement import Judgement
from otel_paef.otlp.files import json_stream

logger = logging.getLogger(__name__)


class BatchJudge:
    """Given both files, it writes only the requests that have no usable reply yet."""

    def __init__(self, settings: JudgeSettings, requests: BinaryIO | None) -> None:
        self.usage = Usage()
        self._settings = settings
        self._notices = Notices(logger)
        self._replies = _read_replies(settings.replies_file) if settings.replies_file else {}
        self._requests = requests

    async def assess(self, inquiry: Inquiry) -> Judgement | None:
        answers: list[list[Any]] = []
        unanswered, was_answered = [], False
        for question in inquiry.questions:
            answers.append([])
            for place, member in enumerate(self._settings.members):
                name = custom_id(inquiry, question, place)
                was_answered |= name in self._replies
                if (answer := self._answer(name, question, member.model, inquiry.trace_id)) is None:
                    unanswered.append((name, question, member))
                else:
                    answers[-1].append(answer)
        judgement = inquiry.judgement(answers, self._settings)
        if judgement:
            outcome = RunStatus.JUDGED
        elif self._requests:
            outcome = RunStatus.REQUESTED
            for name, question, member in unanswered:
                # A batch cannot be asked again without a field that the model refuses.
                limit = limit_field(member.url or self._settings.url)
                body = request_body(question, member.model, self._settings, limit, left_out={"temperature"})
                line = {"custom_id": name, "method": "POST", "url": "/v1/chat/completions", "body": body}
                self._requests.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
        else:
            outcome = RunStatus.FAILED if was_answered else RunStatus.UNANSWERED
        self.usage.runs[outcome] += 1
        return judgement

    def _answer(self, name: str, question: Question[Any], model: str, trace_id: str) -> Any:
        """The first usable answer. The output of a batch that was tried again may follow the first one's."""
        problem = "" if self._requests else "has no reply in the replies file"
        for line in self._replies.get(name, ()):
            reply = _read_line(question, line)
            self.usage.requests[model, reply.status] += 1
            self.usage.spend(model, *reply.tokens)
            if reply.status is RequestStatus.OK:
                return reply.answer
            problem = reply.problem
        if problem:
            self._notices.warning(problem, "For trace %s (%s), the judge %s.", trace_id, name, problem)
        return None


def custom_id(inquiry: Inquiry, question: Question[Any], place_on_panel: int) -> str:
    """Stays the same for as long as a reply's step numbers mean the same spans."""
    parts = (inquiry.trace_id, type(question).__name__, str(place_on_panel), *question.span_ids)
    return "paef-" + blake2b(" ".join(parts).encode(), digest_size=12).hexdigest()


def _read_replies(path: Path) -> dict[str, list[dict[str, Any]]]:
    replies: dict[str, list[dict[str, Any]]] = {}
    unreadable = []
    data = path.read_bytes()
    for number, line in json_stream.objects(io.BytesIO(data), json.detect_encoding(data)):
        if not (isinstance(line, dict) and isinstance(line.get("custom_id"), str)):
            unreadable.append(number)
        elif "body" in line and "response" not in line:
            raise InputError(f"{path} holds requests; --judge-replies takes the batch's output")
        else:
            replies.setdefault(line["custom_id"], []).append(line)
    if unreadable:
        lines = counted(len(set(unreadable)), "line")
        logger.warning("%s has %s with no readable reply (first: line %d).", path, lines, unreadable[0])
    return replies


def _read_line(question: Question[Any], line: dict[str, Any]) -> Reply:
    response = line.get("response")
    if not isinstance(response, dict):
        return Reply(RequestStatus.UNAVAILABLE, None, "left a request of the batch unanswered")
    status = response.get("status_code", 200)
    if isinstance(status, int) and status != 200:
        return read_refusal(status, str(response.get("body")))
    return read_completion(question, response.get("body"))

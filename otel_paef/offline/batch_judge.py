"""A judge made of batch files. It needs no key and no network."""

import logging
from contextlib import ExitStack
from hashlib import blake2b
from typing import Any

from otel_paef.chat.batch_files import ReplyFile, RequestFiles
from otel_paef.chat.completions import RequestStatus
from otel_paef.common.notices import Notices
from otel_paef.judge.advice import complaint
from otel_paef.judge.inquiry import Inquiry
from otel_paef.judge.judge import InquiryResult
from otel_paef.judge.matching import Bugs, MatchQuestion
from otel_paef.judge.question import Question
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.usage import RunStatus, Usage

logger = logging.getLogger(__name__)


class BatchJudge:
    """Asks the judge through batch files.

    Given both files, it writes only the requests that have no usable reply yet.
    """

    def __init__(self, settings: JudgeSettings, stack: ExitStack) -> None:
        self.usage = Usage()
        self._settings = settings
        self._notices = Notices(logger)
        self._replies = ReplyFile(settings.replies_file) if settings.replies_file else None
        path, model = settings.requests_file, settings.members[0].model
        self.requests = RequestFiles(path, model, stack) if path else None

    def ask(self, inquiry: Inquiry) -> InquiryResult:
        answers: list[list[Any]] = []
        unanswered, was_answered = [], False
        for question in inquiry.questions:
            answers.append([])
            for place, member in enumerate(self._settings.members):
                name = custom_id(inquiry, question, place)
                was_answered |= name in (self._replies or ())
                if (
                    answer := self._answer(name, question, member.model, f"trace {inquiry.trace_ids[0]}")
                ) is None:
                    unanswered.append((name, question, member))
                else:
                    answers[-1].append(answer)
        if judgements := inquiry.judgements(answers, self._settings):
            return InquiryResult(RunStatus.JUDGED, judgements)
        if self.requests is None:
            return InquiryResult(RunStatus.FAILED if was_answered else RunStatus.UNANSWERED, {})
        for name, question, member in unanswered:
            url = member.url or self._settings.url
            self.requests.write(name, question.request(), member.model, self._settings.request_options, url)
        return InquiryResult(RunStatus.REQUESTED, {})

    async def match(self, question: MatchQuestion) -> Bugs | None:
        """Asks which problems are the same bug.

        The second round. Its request is written only once the first round's replies are there.
        """
        name, model = _custom_id("problems", question.batch_name), self._settings.members[0].model
        if self._replies and name in self._replies:
            bugs: Bugs | None = self._answer(name, question, model, "matching problems")
            if bugs is not None:
                return bugs
        if self.requests:
            options = self._settings.request_options
            self.requests.write(name, question.request(), model, options, self._settings.url)
        self.usage.second_round = RunStatus.REQUESTED if self.requests else RunStatus.UNANSWERED
        return None

    async def aclose(self) -> None:
        """Does nothing: the files are closed with their stack."""

    def _answer(self, name: str, question: Question[Any], model: str, subject: str) -> Any:
        problem = "" if self.requests else "has no reply in the replies file"
        for reply in self._replies.replies(name, question.request()) if self._replies else ():
            self.usage.count(model, reply)
            if reply.status is RequestStatus.OK:
                return reply.answer
            problem = complaint(reply)
        if problem:
            self._notices.warning(problem, "For %s (%s), the judge %s.", subject, name, problem)
        return None


def custom_id(inquiry: Inquiry, question: Question[Any], place_on_panel: int) -> str:
    """A request's id, which stays the same for as long as a reply's step numbers mean the same spans."""
    return _custom_id(*inquiry.trace_ids, type(question).__name__, str(place_on_panel), *question.span_ids)


def _custom_id(*parts: str) -> str:
    return "paef-" + blake2b(" ".join(parts).encode(), digest_size=12).hexdigest()

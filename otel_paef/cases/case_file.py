"""The cases file: a problem, the steps that showed it, and sound steps of the same kind."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from otel_paef.cases.chat import ChatCall, ChatMessage, ChatTool
from otel_paef.common.errors import InputError
from otel_paef.dialects.loose import as_dict, parse_whole
from otel_paef.dialects.model_call import read_tools
from otel_paef.model.finding import JUDGE
from otel_paef.model.step import Kind, Step

VERSION = 1
FORMAT = "otel-paef cases"
NOTICE = "This file holds content: prompts, tool results and what users said. Guard it as you do your traces."


class NotRecorded(LookupError):
    """Raised for a call that the recorded run did not make."""


class RecordedError(Exception):
    """Raised, with the tool's message, for a call that failed in the recorded run."""


class CaseProblem(BaseModel):
    """The group that the failing cases belong to."""

    group: str
    title: str
    check: str
    """The rule that failed the runs, or `judge`."""
    tool: str = ""
    argument: str = ""
    remedy: str | None = None
    instruction: str | None = None
    """The sentence of the agent's instructions that it breaks."""

    @property
    def needs_judge(self) -> bool:
        return self.check == JUDGE


class ToolResult(BaseModel):
    """What a tool answered in the recorded run."""

    tool: str
    arguments: Any = None
    result: str
    is_error: bool = False
    before_step: bool = False
    """The step had already seen it."""


class Case(BaseModel):
    """One step of a recorded run, with all that its model was shown."""

    id: str
    role: Literal["failure", "control"]
    """A control is a sound step of a good run, which a fix must not break."""
    trace_id: str = ""
    span_id: str = ""
    service: str = ""
    agent: str = ""
    release: str | None = None
    model: str = ""
    request: str
    """What the user first asked."""
    follow_ups: list[str] = []
    """What the user said later in the run."""
    reason: str | None = None
    """Why the step failed."""
    instructions: str | None = None
    messages: list[ChatMessage]
    tools: list[ChatTool] = []
    step: ChatMessage
    """What the model answered."""
    was_cut_off: bool = False
    tool_results: list[ToolResult] = []

    def result_of(self, tool: str, arguments: Any) -> ToolResult | None:
        """What the run shows of this call. A result from the step on comes before an earlier one."""
        same = [seen for seen in self.tool_results if (seen.tool, seen.arguments) == (tool, arguments)]
        return next((seen for seen in same if not seen.before_step), same[-1] if same else None)

    def answer(self, tool: str, /, **arguments: Any) -> Any:
        """Stands in for a tool: what it gave for these arguments, parsed if that is JSON.

        Raises RecordedError where the tool failed, and NotRecorded where the run made no such call.
        """
        seen = self.result_of(tool, arguments)
        if seen is None:
            raise NotRecorded(f"case {self.id} has no result of `{tool}` for these arguments")
        if seen.is_error:
            raise RecordedError(seen.result)
        return parse_whole(seen.result)

    def results_of(self, calls: list[ChatCall]) -> list[ToolResult | None]:
        return [self.result_of(call.name, call.arguments) for call in calls]


class LeftOut(BaseModel):
    """A run of the group that is no case."""

    trace_id: str
    reason: str


class CaseFile(BaseModel):
    format: str = FORMAT
    version: int = VERSION
    notice: str = NOTICE
    problem: CaseProblem
    cases: list[Case]
    left_out: list[LeftOut] = []

    def count(self, role: str) -> int:
        return sum(case.role == role for case in self.cases)

    def to_json(self) -> str:
        return self.model_dump_json(indent=2, exclude_none=True) + "\n"


def read_cases(path: Path) -> CaseFile:
    document = as_dict(_read_json(path))
    if document.get("format") != FORMAT:
        raise InputError(f"{path} is not a cases file; `otel-paef cases` writes one")
    if str(document.get("version")) != str(VERSION):
        raise InputError(
            f"{path} has version {document.get('version')} of the cases format, and this release reads "
            f"version {VERSION}; upgrade otel-paef"
        )
    try:
        file = CaseFile.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    if not file.cases:
        raise InputError(f"{path} has no cases")
    if len({case.id for case in file.cases}) < len(file.cases):
        raise InputError(f"{path}: two cases have the same id")
    return file


def read_tool_file(path: Path) -> list[ChatTool]:
    """Reads a JSON list of tool definitions, in the shape of any API that a dialect knows."""
    document = _read_json(path)
    holder = Step(Kind.MODEL)
    read_tools(holder, as_dict(document).get("tools", document))
    if not holder.tools:
        raise InputError(f"{path} defines no tool; give a JSON list, each with its `name` and `parameters`")
    try:
        return [ChatTool.of(name, definition) for name, definition in holder.tools.items()]
    except ValueError:
        raise InputError(f"{path}: a tool's `parameters` must be a JSON Schema object") from None


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None

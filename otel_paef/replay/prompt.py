"""A case's prompt with the user's changes, as a request to a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from otel_paef.cases.case_file import Case, read_tool_file
from otel_paef.cases.chat import ChatMessage, ChatTool
from otel_paef.chat.completions import BYTES_PER_TOKEN, Request, text_of
from otel_paef.common.errors import InputError

RECORDED = "{{recorded}}"
"""In new instructions, stands for the case's own."""


class Prompt(NamedTuple):
    """What the model is shown of one case."""

    case: Case
    instructions: str | None
    tools: list[ChatTool]

    def request(self, reply_tokens: int) -> Request:
        system = [{"role": "system", "content": self.instructions}] if self.instructions else []
        fields: dict[str, Any] = {"messages": system + [message.as_sent() for message in self.case.messages]}
        if self.tools:
            fields["tools"] = [tool.as_sent() for tool in self.tools]
        return Request(fields, _read_step, reply_tokens, len(orjson.dumps(fields)) // BYTES_PER_TOKEN)


@dataclass(frozen=True, slots=True)
class Variant:
    """A model, and what it is shown in place of what was recorded."""

    model: str
    instructions: str | None = None
    tools: list[ChatTool] | None = None

    def prompt(self, case: Case) -> Prompt:
        instructions = case.instructions
        if self.instructions is not None:
            instructions = self.instructions.replace(RECORDED, case.instructions or "").strip()
        return Prompt(case, instructions, case.tools if self.tools is None else self.tools)


def variants(
    model: str, instructions: Path | None, tools: Path | None, baseline_model: str | None
) -> list[Variant]:
    """The variant to try, and then the unchanged one if that differs."""
    try:
        text = instructions.read_text("utf-8-sig") if instructions else None
    except UnicodeDecodeError:
        raise InputError(f"{instructions} is not UTF-8 text") from None
    if text is not None and not text.strip():
        raise InputError(f"{instructions} is empty")
    tried, unchanged = (
        Variant(model, text, read_tool_file(tools) if tools else None),
        Variant(baseline_model or model),
    )
    return [tried] if tried == unchanged else [tried, unchanged]


def _read_step(message: Any) -> ChatMessage:
    return ChatMessage(
        role="assistant", content=text_of(message), tool_calls=message.get("tool_calls") or None
    )

"""One request to a judge, whichever method asks it."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, Generic, TypeVar

from otel_paef.chat.completions import BYTES_PER_TOKEN, Request, text_of
from otel_paef.chat.json_replies import response_format
from otel_paef.judge.settings import JudgeSettings
from otel_paef.model.taxonomy import TAXONOMY
from otel_paef.model.vocabulary import Category

Answer = TypeVar("Answer")

SCALE = (1, 2, 3, 4, 5)
CATEGORIES = "\n".join(f"{category}: {meaning}" for category, meaning in TAXONOMY.items())

_REASONING_CHARS = 4000
_EXPORTED_BYTES = 255
_MOST_CHARS_PER_TOKEN = 5
# Tokenizers split text at least this finely before they look anything up.
# It is a quarter quicker with the space, the ASCII letters and the empty group, which change no count.
_TOKEN_AT_LEAST = re.compile(r" ?+(?:[a-zA-Z]++[^\W\d_]*+|[^\W\d_]++|\d{1,3}|[^\w\s]{2,})()")


@dataclass
class Question(ABC, Generic[Answer]):
    """One request to the judge, and how to read its answer.

    Its sizes are worked out when it is made, in a worker, and not where spans are received.
    """

    span_ids: tuple[str, ...]
    """The steps that it asks about."""
    tools: tuple[str, ...]
    """The tool that each of those steps runs or asks for, if there is one that a finding may name."""
    instructions: str
    record: str
    """The run's content, quoted as data."""
    reply_tokens: int
    tokens: int = field(init=False)
    """A high estimate."""
    fewest_tokens: int = field(init=False)
    """A low estimate."""
    digest: bytes = field(init=False)
    """The judge is shown no span or call id, so the same content in another run has the same digest."""

    def __post_init__(self) -> None:
        text = self.instructions + self.record
        self.tokens = len(text.encode()) // BYTES_PER_TOKEN
        self.fewest_tokens = min(
            len(_TOKEN_AT_LEAST.findall(text)) * 9 // 10, len(text) // _MOST_CHARS_PER_TOKEN
        )
        self.digest = blake2b(text.encode(), digest_size=16).digest()

    @abstractmethod
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of a reply."""

    @abstractmethod
    def read(self, reply: str) -> Answer:
        """Reads the judge's reply.

        Raises ValueError, LookupError, TypeError or AttributeError if the reply is not as asked.
        """

    def request(self) -> Request:
        fields = {
            "messages": [
                {"role": "system", "content": self.instructions},
                {"role": "user", "content": self.record},
            ],
            "temperature": 0,
            "response_format": response_format("grades", self.schema()),
        }
        return Request(
            fields,
            lambda message: self.read(text_of(message)),
            self.reply_tokens,
            self.tokens,
            self.fewest_tokens,
        )


def reasoning_in(answer: dict[str, Any]) -> str:
    return str(answer.get("reasoning") or "")[:_REASONING_CHARS].encode(errors="ignore").decode()


def exported(reasoning: str, settings: JudgeSettings) -> str | None:
    """The judge's words as a finding may have them: only on request, since they may quote content."""
    limit = _EXPORTED_BYTES if settings.export_reasoning else 0
    return reasoning.encode()[:limit].decode(errors="ignore") or None


def chance_from(value: Any) -> float:
    if isinstance(value, bool) or not 0 <= value <= 1:
        raise ValueError("the chance is not from 0 to 1")
    return float(value)


def score_from(value: Any) -> int:
    if isinstance(value, bool) or value not in SCALE:
        raise ValueError("a score is off the scale")
    return int(value)


def category_from(value: Any) -> Category:
    return next((category for category in Category if category == value), Category.UNCLASSIFIED)

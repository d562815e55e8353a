"""Finds requests that say the same in other words. Embeddings stay in memory: they can reveal their text."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from otel_paef.common.errors import InputError, needs_extra

Vector = NDArray[np.float32]

CAPACITY = 4096
MAX_TOKENS = 256
_DECISIVE = re.compile(r"\d+|\b(?:not|no|never|without|off)\b")
"""What an embedding barely notices: "cancel my order" and "do not cancel my order" have a cosine of 0.96."""


class Paraphrases:
    """The latest distinct requests, known by their keyed hashes."""

    def __init__(self, embed: Callable[[str], Vector], threshold: float) -> None:
        self._embed, self._threshold = embed, threshold
        self._vectors = np.zeros((CAPACITY, len(embed(""))), dtype=np.float32)
        self._groups = np.zeros(CAPACITY, dtype=np.int64)
        self._intents = [""] * CAPACITY
        self._rows: dict[str, int] = {}

    def intent(self, request: str, text: str) -> str:
        """The hash of the first request that this one paraphrases, else its own."""
        if request in self._rows:
            return self._intents[self._rows[request]]
        vector, used = self._embed(text), len(self._rows)
        group = hash(frozenset(_DECISIVE.findall(re.sub(r"n['\u2019]t\b", " not", text.lower()))))
        candidates = np.flatnonzero(self._groups[:used] == group)
        cosines = self._vectors[candidates] @ vector
        close = len(candidates) and cosines.max() >= self._threshold
        intent = self._intents[candidates[cosines.argmax()]] if close else request
        row = used if used < CAPACITY else self._rows.pop(next(iter(self._rows)))
        self._rows[request] = row
        self._vectors[row], self._groups[row], self._intents[row] = vector, group, intent
        return intent

    def similarity(self, first: str | None, second: str | None) -> float:
        """The cosine of two requests; 1 if either is unknown, since a key has then matched them."""
        if first not in self._rows or second not in self._rows:
            return 1.0
        return min(1.0, float(self._vectors[self._rows[first]] @ self._vectors[self._rows[second]]))


def load_embedder(model: str) -> Callable[[str], Vector]:
    """A sentence embedder from a folder or a Hugging Face repository, with mean pooling."""
    try:
        import onnxruntime
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer, Truncation
    except ImportError as error:
        raise InputError(needs_extra("measures.embedding_model", "embeddings")) from error

    def locate(name: str) -> str:
        return str(Path(model, name)) if Path(model).is_dir() else hf_hub_download(model, name)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        tokenizer = Tokenizer.from_file(locate("tokenizer.json")).compile()
        session = onnxruntime.InferenceSession(locate("onnx/model.onnx"), options)
    except Exception as error:  # The three libraries share no base class, and tokenizers raises this one.
        raise InputError(
            f"cannot load tokenizer.json and onnx/model.onnx of the embedding model {model!r}: {error}"
        ) from error
    wanted = [node.name for node in session.get_inputs()]

    def embed(text: str) -> Vector:
        tokens = tokenizer.encode(text, padding=None, truncation=Truncation(MAX_TOKENS))
        inputs = {
            "input_ids": tokens.ids,
            "attention_mask": tokens.attention_mask,
            "token_type_ids": tokens.type_ids,
        }
        hidden = session.run(None, {name: np.array([inputs[name]], dtype=np.int64) for name in wanted})[0]
        mean: Vector = hidden[0].mean(axis=0)
        return mean / np.float32(np.linalg.norm(mean))

    return embed

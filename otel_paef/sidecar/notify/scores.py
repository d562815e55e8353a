"""Gives Phoenix and Langfuse each run's verdict through their own APIs. Sending one again updates it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson

from otel_paef.common.errors import InputError
from otel_paef.common.text import printable
from otel_paef.common.times import timestamp
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.export.backends import Backend
from otel_paef.sidecar.export.http_client import HttpClient, Response
from otel_paef.sidecar.notify.courier import NotTakenError, Receipt, receipt_for
from otel_paef.sidecar.protocol import JSON
from otel_paef.sidecar.spool.tables import OUTCOMES, Ledger
from otel_paef.store.outbox import SCORE, Score, Waiting

NAME = "paef_verdict"
_PASSED = {TraceVerdict.OK: 1, TraceVerdict.RECOVERED: 1, TraceVerdict.FAILED: 0}
_LONGEST_SUMMARY = 500
_POLL_SECONDS = 0.25

ReadLedger = Callable[[], Awaitable[Ledger]]


class _Scores:
    """Posts to the host that gets the spans, with their headers and certificates."""

    batch_size = 100
    spans_path: str
    """The end of the path that takes spans, which `scores_path` replaces."""
    scores_path: str

    def __init__(self, backend: Backend, read_ledger: ReadLedger) -> None:
        endpoint = backend.endpoints[Signal.TRACES]
        path, _, query = endpoint.path.partition("?")
        if not (endpoint.scheme.startswith("http") and path.endswith(self.spans_path)):
            ending = self.spans_path.removesuffix("/v1/traces")
            raise InputError(
                f"backend {backend.name} takes scores, so its url must be http:// or https://"
                + (f" and end in {ending}" if ending else "")
            )
        path = path.removesuffix(self.spans_path) + self.scores_path
        if query:
            path += ("&" if "?" in path else "?") + query
        self._client = HttpClient(replace(endpoint, path=path), {"content-type": JSON})
        self.name, self._read_ledger = backend.name, read_ledger

    async def until_ready(self) -> None:
        """Returns when as many spans have left the backend's queue as are in it now."""
        gone, queued = await self._span_counts()
        target = gone + queued
        while queued and gone < target:
            await asyncio.sleep(_POLL_SECONDS)
            gone, queued = await self._span_counts()

    async def close(self) -> None:
        await self._client.close()

    async def _span_counts(self) -> tuple[int, int]:
        ledger = await self._read_ledger()
        gone = sum(ledger[self.name, Signal.TRACES, each] for each in OUTCOMES if each != "duplicate")
        return gone, ledger[self.name, Signal.TRACES, "queued"]

    async def _post(self, body: object) -> Response:
        answer = await self._client.post(orjson.dumps(body))
        if not isinstance(answer, Response):
            raise NotTakenError(answer.status)
        if answer.status < 300 and answer.content_type == "text/html":
            raise NotTakenError("a web page, as from a backend's UI or a login")
        return answer


class PhoenixScores(_Scores):
    spans_path = "/v1/traces"
    # Without `sync`, Phoenix acknowledges an annotation whose trace it lacks, and may drop it later.
    scores_path = "/v1/trace_annotations?sync=true"

    async def send(self, batch: Sequence[Waiting]) -> Receipt:
        scores = {item: SCORE.validate_json(item.message) for item in batch}
        response = await self._post({"data": [phoenix_annotation(score) for score in scores.values()]})
        # It stores spans some time after it has acknowledged them. Its 404 names the traces that it lacks.
        if response.status == 404 and (
            early := [item for item, score in scores.items() if score.trace_id.encode() in response.body]
        ):
            return Receipt(early=early)
        return receipt_for(response, len(batch))


class LangfuseScores(_Scores):
    spans_path = "/api/public/otel/v1/traces"
    scores_path = "/api/public/scores"

    async def send(self, batch: Sequence[Waiting]) -> Receipt:
        response = await self._post([langfuse_score(SCORE.validate_json(item.message)) for item in batch])
        if response.status == 207:  # Its specification says not to send such a batch again.
            with suppress(ValueError, LookupError, TypeError):
                return Receipt(refused=max(0, min(int(orjson.loads(response.body)["rejected"]), len(batch))))
        return receipt_for(response, len(batch))


KINDS: dict[str, type[PhoenixScores | LangfuseScores]] = {
    "phoenix": PhoenixScores,
    "langfuse": LangfuseScores,
}


def phoenix_annotation(score: Score) -> dict[str, Any]:
    return {
        "trace_id": score.trace_id,
        "identifier": score.first_step,
        "name": NAME,
        "annotator_kind": "LLM" if score.judged else "CODE",
        "result": {
            "label": score.verdict,
            "score": _PASSED.get(score.verdict),
            "explanation": printable(score.summary, _LONGEST_SUMMARY),
        },
        "metadata": _metadata(score),
    }


def langfuse_score(score: Score) -> dict[str, Any]:
    return {
        # An update needs both the same id and the same timestamp.
        "id": f"paef-{score.trace_id}-{score.first_step}",
        "timestamp": timestamp(score.time_ns),
        "traceId": score.trace_id,
        "name": NAME,
        "dataType": "CATEGORICAL",
        "value": score.verdict,
        "comment": printable(score.summary, _LONGEST_SUMMARY),
        "metadata": _metadata(score),
    }


def _metadata(score: Score) -> dict[str, Any]:
    return {"root_cause": score.root_cause, "groups": score.groups} if score.root_cause else {}

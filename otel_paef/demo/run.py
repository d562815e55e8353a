"""Sends the agent's traces through a sidecar on loopback, and reads back what the sidecar exported."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory
from typing import NamedTuple

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic import TypeAdapter

from otel_paef.config.loading import Settings
from otel_paef.content.settings import ContentSettings
from otel_paef.demo.agent import run_agent
from otel_paef.demo.judge import ScriptedJudge
from otel_paef.demo.scenarios import SCENARIOS, Scenario, Visit
from otel_paef.demo.traffic import SHOP_RULES, releases
from otel_paef.judge.settings import JudgeSettings
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import Basis
from otel_paef.otlp.trace_store import TraceStore
from otel_paef.otlp.wire import join_spans
from otel_paef.sidecar.embedded import RunningSidecar, running
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.verdicts.settings import EvaluationSettings

_QUEUED_SPANS = 20_000
_JUDGE_SECONDS = 30.0


class Played(NamedTuple):
    """One scenario, and its spans after the sidecar."""

    scenario: Scenario
    spans: list[Span]
    """As the sidecar exported them, in the order in which they started."""
    request: bytes


def play() -> list[Played]:
    with _own_environment(), TemporaryDirectory(prefix="otel-paef-demo-") as folder:
        with running(_settings(Path(folder))) as sidecar:
            trace_ids = _send(sidecar, "1.0.0", ((scenario, None) for scenario in SCENARIOS))
        scenarios = dict(zip(trace_ids, SCENARIOS, strict=True))
        with closing(TraceStore()) as store:
            for path in Path(folder, "export").glob("traces-*.jsonl"):
                store.read(path)
            exported = {trace.trace_id.hex(): trace.spans for trace in store}
    played = []
    for trace_id, scenario in scenarios.items():
        spans = [Span.FromString(record.data) for record in exported[trace_id]]
        spans.sort(key=lambda span: span.start_time_unix_nano)
        played.append(Played(scenario, spans, join_spans(exported[trace_id])))
    return played


def record_releases(data_dir: Path) -> Settings:
    """Leaves a history of three days and three releases in the folder, and returns the sidecar's settings."""
    settings = _settings(data_dir).model_copy(update={"content": ContentSettings("7d")})
    *earlier, latest = releases(time.time_ns())
    with _own_environment():
        with running(settings) as sidecar:
            for release in earlier:
                _send(sidecar, *release)
        _send_to_the_judge(settings, *latest)
    return settings


def _send_to_the_judge(settings: Settings, release: str, runs: Iterable[tuple[Scenario, Visit]]) -> None:
    """Has the scripted judge read the runs, and waits for their verdicts. Nothing goes to its URL."""
    judge = JudgeSettings("http://script.invalid", "scripted-judge", conversation_idle=0, tokens_per_hour=0)
    judged: SimpleQueue[str] = SimpleQueue()

    def note(run: Evaluation) -> None:
        if run.basis is Basis.JUDGE:
            judged.put(run.trace_id)

    with running(settings.model_copy(update={"judge": judge}), note, connect_judge=ScriptedJudge) as sidecar:
        waiting = set(_send(sidecar, release, runs))
        with suppress(Empty):  # On a machine that slow, the page shows what there is.
            while waiting:
                waiting.discard(judged.get(timeout=_JUDGE_SECONDS))
        sidecar.flush()


def _settings(data_dir: Path) -> Settings:
    """The defaults, whatever the user's own variables say, and one rule of the shop's own."""
    serve = ServeSettings(grpc="127.0.0.1:0", http="127.0.0.1:0", data_dir=data_dir)
    evaluation = TypeAdapter(EvaluationSettings).validate_python({"rules": SHOP_RULES})
    return Settings.model_construct(serve=serve, evaluation=evaluation)


def _send(sidecar: RunningSidecar, release: str, runs: Iterable[tuple[Scenario, Visit | None]]) -> list[str]:
    """Plays the runs, and returns their trace ids once the sidecar has exported them."""
    provider = TracerProvider(resource=Resource({"service.name": "demo-shop", "service.version": release}))
    exporter = OTLPSpanExporter(f"{sidecar.http_url}/v1/traces")
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=_QUEUED_SPANS))
    tracer = provider.get_tracer("otel_paef.demo")
    trace_ids = [run_agent(tracer, scenario, visit) for scenario, visit in runs]
    provider.shutdown()
    sidecar.flush()
    return trace_ids


@contextmanager
def _own_environment() -> Iterator[None]:
    """Hides the user's variables for a block.

    The user's own sampler, limits, endpoint or proxy would drop, cut or divert the demo's spans.
    """
    hidden = [name for name in os.environ if name.startswith("OTEL_") or name.lower().endswith("_proxy")]
    saved = {name: os.environ.pop(name) for name in hidden}
    try:
        yield
    finally:
        os.environ.update(saved)

"""Runs for the content store, and a keeper beside a history."""

import random
import string
import time
from contextlib import closing, contextmanager

from otel_paef.common.compression import zstd
from otel_paef.content.keeper import Keeper
from otel_paef.content.kept_run import KeptRun
from otel_paef.content.offer import OfferedRun, standing_of
from otel_paef.content.opening import open_content
from otel_paef.content.settings import ContentSettings
from otel_paef.core import stages
from otel_paef.store.records import PreparedRun
from otel_paef.store.settings import HistorySettings
from otel_paef.store.writer import open_writer
from otel_paef.testing import Agent
from otel_paef.testing.spans import TRACE_ID
from otel_paef.verdicts.settings import EvaluationSettings

TOOLS = {"get_order": {"properties": {"order_id": {"type": "string"}}}}


def noise(length, seed):
    return "".join(random.Random(seed).choices(string.ascii_letters + " ", k=length))


def order_run(fails=True, user="ada", request="Where is order A-7731?"):
    agent = Agent(request, tools=TOOLS, service="shop")
    agent.root.attributes["user.id"] = user
    if fails:
        agent.call("get_order", {"order_id": "B-4471902"}, error="no order B-4471902")
    else:
        agent.call("get_order", {"order_id": "A-7731"}, {"status": "shipped"})
    agent.say("It has shipped.")
    return agent


def trace_id(number):
    return number.to_bytes(16).hex()


def records(agent, number):
    own = number.to_bytes(16)
    spans = (span.record() for span in agent.spans)
    return [span._replace(trace_id=own, data=span.data.replace(TRACE_ID, own)) for span in spans]


class Kept:
    """Does a worker's and the sidecar's part: stores each run's verdict, and offers its content."""

    def __init__(self, keeper, writer, location, settings):
        self.keeper, self.location = keeper, location
        self._writer, self._settings = writer, settings

    def offer(self, agent, number, reasoning="", logs=()):
        spans = records(agent, number)
        trace = stages.Trace(number.to_bytes(16), spans)
        run = stages.evaluate(trace, stages.Context(EvaluationSettings(), b"key")).evaluation
        self._writer.save([PreparedRun.of(run)])
        self._writer.flush()
        content = zstd.compress(KeptRun(spans, list(logs), reasoning).dump())
        standing, user = standing_of(run, self._settings.sample_rate), agent.root.attributes.get("user.id")
        return OfferedRun(run.trace_id, user, standing, time.time(), run.end_ns, content)

    def keep(self, agent, number, **more):
        return self.keeper.keep([self.offer(agent, number, **more)])

    def numbers(self):
        with open_content(self.location) as store:
            return sorted(int(each, 16) for each in store.trace_ids())

    def run(self, number):
        with open_content(self.location) as store:
            return store.run(trace_id(number))

    def size(self):
        with open_content(self.location) as store:
            return store.size()


@contextmanager
def keeping(folder, url=None, **settings):
    history = HistorySettings(url=url)
    content = ContentSettings(**{"keep": "7d", "sample_rate": 0} | settings)
    with open_writer(history, folder) as writer, closing(Keeper(content, url or folder)) as keeper:
        yield Kept(keeper, writer, url or folder, content)

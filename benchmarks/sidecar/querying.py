"""How long acknowledgements take while clients keep the API busy, at a million stored runs.

    python -m benchmarks.sidecar.querying [--runs N] [--rate SPANS_PER_SECOND] [--seconds S] [--rounds N]

Quiet and busy stretches take turns, so that other load on the machine falls on both alike.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from benchmarks.paef.queries import SEED_RUNS, fill
from benchmarks.sidecar.harness import Counting, Sender, Usage, chosen_traffic, parser, percentile
from benchmarks.sidecar.traffic import replay
from tests.support.sidecar import Serve

QUERIES = ("report", "groups", "runs?limit=500", "runs?tool=absent")
CLIENTS = 4


@contextmanager
def querying(serve: Serve, clients: int, statuses: list[int]) -> Iterator[None]:
    done = threading.Event()

    def ask(first: int) -> None:
        for query in islice(cycle(QUERIES), first, None):
            if done.is_set():
                return
            statuses.append(serve.request("GET", f"/api/v1/{query}").status)

    with ThreadPoolExecutor(CLIENTS) as threads:
        asking = [threads.submit(ask, number) for number in range(clients)]
        try:
            yield
        finally:
            done.set()
    for each in asking:
        each.result()


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=1_000_000)
    options.add_argument("--rate", type=int, default=300)
    options.add_argument("--seconds", type=int, default=8)
    options.add_argument("--rounds", type=int, default=4)
    arguments = options.parse_args()
    messages = chosen_traffic(arguments, spans_per_request=10)
    count = int(arguments.seconds * arguments.rate / mean(message.spans for message in messages))
    stream = replay(messages)
    latencies: dict[int, list[float]] = {0: [], CLIENTS: []}
    statuses: dict[int, list[int]] = {0: [], CLIENTS: []}
    cpu = dict.fromkeys(latencies, 0.0)
    with TemporaryDirectory() as folder, Counting() as backend:
        fill(Path(folder), arguments.runs // SEED_RUNS)
        with Serve(folder, "--export", backend.http_url, "--settle", 1) as serve:
            sender, usage = Sender(serve.http_url, backend), Usage(serve.process.pid)
            stored = serve.request("GET", "/api/v1/totals").json()["runs"]
            sender.pace(islice(stream, count), arguments.rate)
            for clients in [0, CLIENTS] * arguments.rounds:
                time.sleep(1)
                before = usage.cpu()[0]
                with querying(serve, clients, statuses[clients]):
                    latencies[clients] += [s for _, s in sender.pace(islice(stream, count), arguments.rate)]
                    cpu[clients] += usage.cpu()[0] - before
            sender.drain()
    print(f"{stored:,} stored runs, {arguments.rate} spans a second\n")
    print(
        "| API clients | Answers | Acknowledgements | Median ms | 99th percentile ms | Main process, CPU s |"
    )
    print("|--:|---|--:|--:|--:|--:|")
    for clients, seconds in latencies.items():
        answers = dict(Counter(statuses[clients]))
        times = " | ".join(f"{percentile(seconds, share) * 1e3:.1f}" for share in (0.5, 0.99))
        print(f"| {clients} | {answers} | {len(seconds)} | {times} | {cpu[clients]:.1f} |")


if __name__ == "__main__":
    main()

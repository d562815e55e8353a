"""How soon a regression alerts, and how seldom healthy traffic does.

    python -m benchmarks.paef.regressions [--streams N]

Draws each run's failure group at random and feeds the watch that `serve` and `analyze` use, with no spans.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator, Mapping
from random import Random
from statistics import median

from otel_paef.measures.occasions import GroupFailure, Occasion
from otel_paef.measures.regressions import Policy, RegressionUpdate, RegressionWatch
from otel_paef.measures.settings import MeasureSettings

BACKGROUND = {f"group {rank}": 0.03 / rank for rank in range(1, 41)}
"""Forty groups, from 3% of runs down to 0.08%. Together they fail 13%."""
WATCHED = "watched"
Traffic = Iterable[tuple[str, Mapping[str, float]]]
"""For each run, its release and the chance of each group."""


def changes(traffic: Traffic, random: Random) -> Iterator[tuple[int, RegressionUpdate]]:
    watch, policy = RegressionWatch(), Policy(MeasureSettings().regression_significance)
    for number, (release, chances) in enumerate(traffic):
        draw, failed = random.random(), {}
        for group, chance in chances.items():
            if (draw := draw - chance) < 0:
                failed[group] = GroupFailure(group)
                break
        run = Occasion(number, str(number), str(random.randrange(2000)), release, failures=failed)
        for change in watch.add(run, policy):
            yield number, change


def healthy(random: Random) -> bool:
    """Whether 10,000 runs in ten harmless releases, each rolled out over 200 runs, raise any alert."""
    traffic = ((str((n + random.randrange(200)) // 1000), BACKGROUND) for n in range(10_000))
    return any(changes(traffic, random))


def bad_release(
    random: Random, usual: float, raised: float, before: int, share: float, name: str = "2"
) -> list[tuple[int, RegressionUpdate]]:
    """Release `name` has 1,000 bad runs, as `share` of the traffic, and release 3 mends it."""
    good, bad = {WATCHED: usual, **BACKGROUND}, {WATCHED: raised, **BACKGROUND}
    length = round(1000 / share)
    traffic = [("1", good)] * before
    traffic += [(name, bad) if random.random() < share else ("1", good) for _ in range(length)]
    traffic += [("3", good)] * 1000
    return [
        (round((number - before) * share) if change.raised else number - before - length, change)
        for number, change in changes(traffic, random)
        if change.regression.group == WATCHED
    ]


def _row(name: str, play: Callable[[Random], list[tuple[int, RegressionUpdate]]], streams: int) -> str:
    played = [play(Random(seed)) for seed in range(streams)]
    rises = [found[0] for found in played if found]
    cleared = [found[1][0] for found in played if len(found) == 2 and found[1][0] >= 0]
    return (
        f"| {name} | {median(runs for runs, _ in rises):.0f} | {sum(0 <= runs < 100 for runs, _ in rises)} "
        f"| {sum(change.regression.release == '2' for _, change in rises)} | {len(cleared)} "
        f"| {median(cleared):.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=200)
    streams = parser.parse_args().streams
    print(
        f"| Of {streams} streams | Bad release's runs to the alert, median | Within 100 | Names the release "
        "| One alert, cleared after the fix | Runs to clear, median |\n|---|---|---|---|---|---|"
    )
    for name, *shape in (
        ("1% to 15%, after 2,000 runs", 0.01, 0.15, 2000, 1),
        ("1% to 15%, after 500 runs", 0.01, 0.15, 500, 1),
        ("1% to 15%, in a canary with a tenth of the runs", 0.01, 0.15, 2000, 0.1),
        ("1% to 15%, with no new release", 0.01, 0.15, 2000, 1, "1"),
        ("none to 5%", 0, 0.05, 2000, 1),
        ("none to 50%", 0, 0.5, 300, 1),
    ):
        print(_row(name, lambda random, shape=shape: bad_release(random, *shape), streams))
    alerted = [healthy(Random(seed)) for seed in range(2 * streams)]
    print(f"\nHealthy streams that alerted: {sum(alerted)} of {len(alerted)}")


if __name__ == "__main__":
    main()

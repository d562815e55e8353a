"""Says whether a model could have worked a number or a date out from values that it was shown."""

import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from datetime import date, timedelta

from otel_paef.assembly.tokens import DATE_PREFIX

Amount = tuple[int, str, float]

_COUNTS_DAYS = re.compile(r"day|night|week", re.I)
_YEARS = (2023, 2024)
"""Date tokens have no year, so a common year and a leap year are both tried."""
_MAX_DAYS = 366


def operands_of(amounts: Sequence[Amount]) -> list[float]:
    """The known numbers, and each field's total and mean, in order."""
    columns: dict[str, list[float]] = {}
    for _, key, amount in amounts:
        columns.setdefault(key, []).append(abs(amount))
    operands = set[float]().union(*columns.values())
    for column in columns.values():
        operands.update((sum(column), sum(column) / len(column)))
    return sorted(operands)


def can_derive_number(number: str, operands: Sequence[float]) -> bool:
    """Whether rounding, a change of unit or one operation on two of the `operands_of` gives the number."""
    target = float(number)
    tolerance = 0.51 * 10 ** -len(number.partition(".")[2])

    def is_near(wanted: float, within: float) -> bool:
        index = bisect_left(operands, wanted - within)
        return index < len(operands) and operands[index] <= wanted + within

    if any(is_near(target * unit, tolerance * unit) for unit in (1, 100, 0.01, 1000, 0.001, 60, 1 / 60)):
        return True
    exact = min(tolerance, 0.006)
    return any(
        is_near(target - a, exact)
        or is_near(target + a, exact)
        or is_near(target / a, exact / a)
        or is_near(target * a, exact * a)
        or is_near(target * 100 / a, exact * 100 / a)
        for a in operands
        if a
    )


def underivable_dates(
    stated: Collection[str], is_known: Callable[[str], bool], amounts: Sequence[Amount]
) -> list[str]:
    """The dates that cannot be worked out from known ones.

    A known date may be swapped, or moved by a day or a known duration. Months' ends make a period.
    """
    if any(1.4e9 < amount < 2.2e9 or 1.4e12 < amount < 2.2e12 for _, _, amount in amounts):
        return []  # a Unix time
    compact = (divmod(int(amount) % 10_000, 100) for _, _, amount in amounts if 2e7 < amount < 2.1e7)
    packed = {f"{DATE_PREFIX}{month}-{day}" for month, day in compact}  # as in 20270109
    shifts = {1} | {
        int(amount) * (7 if "week" in key.lower() else 1)
        for _, key, amount in amounts
        if 0 < amount <= _MAX_DAYS and _COUNTS_DAYS.search(key)
    }
    ends = [token for token in stated if any(1 in (d.day, (d + timedelta(1)).day) for d in _days(token))]
    return [
        token
        for token in stated
        if token not in packed
        and not (token in ends and len(ends) > 1)
        and not any(map(is_known, _relatives(token, shifts)))
    ]


def _relatives(token: str, shifts: Collection[int]) -> Iterable[str]:
    month, _, day = token.removeprefix(DATE_PREFIX).partition("-")
    yield f"{DATE_PREFIX}{day}-{month}"
    for stated in _days(token):
        for shift in shifts:
            for other in (stated + timedelta(shift), stated - timedelta(shift)):
                yield f"{DATE_PREFIX}{other.month}-{other.day}"


def _days(token: str) -> Iterable[date]:
    month, _, day = token.removeprefix(DATE_PREFIX).partition("-")
    for year in _YEARS:
        with suppress(ValueError):
            yield date(year, int(month), int(day))

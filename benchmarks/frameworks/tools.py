"""The agent's tools. Each plays the next scripted result for its arguments."""

import time
from collections.abc import Callable
from typing import Any

from benchmarks.frameworks.scenarios import Call, Scenario

_unplayed: list[Call] = []


def load(scenario: Scenario) -> None:
    _unplayed[:] = [call for turn in scenario.turns for call in turn.calls]


def _play(tool: str, **arguments: Any) -> Any:
    time.sleep(0.005)
    call = next(c for c in list(_unplayed) if (c.tool, c.arguments) == (tool, arguments))
    _unplayed.remove(call)
    if isinstance(call.result, Exception):
        raise type(call.result)(*call.result.args)
    return call.result


def lookup_site(name: str) -> Any:
    """Find a wind farm.

    Args:
        name: The farm's everyday name.
    """
    return _play("lookup_site", name=name)


def list_turbines(site_code: str) -> Any:
    """List a farm's turbines.

    Args:
        site_code: The farm's code.
    """
    return _play("list_turbines", site_code=site_code)


def read_telemetry(turbine: str) -> Any:
    """Read a turbine's live sensors.

    Args:
        turbine: The turbine's tag.
    """
    return _play("read_telemetry", turbine=turbine)


def read_historian(turbine: str) -> Any:
    """Read a turbine's ten-minute averages.

    Args:
        turbine: The turbine's tag.
    """
    return _play("read_historian", turbine=turbine)


def read_alarms(turbine: str) -> Any:
    """List a turbine's active alarms.

    Args:
        turbine: The turbine's tag.
    """
    return _play("read_alarms", turbine=turbine)


def check_stock(part_no: str) -> Any:
    """Look up a spare part.

    Args:
        part_no: The catalogue number.
    """
    return _play("check_stock", part_no=part_no)


def book_crew(turbine: str, part_no: str, hours: int) -> Any:
    """Book a maintenance crew.

    Args:
        turbine: The turbine's tag.
        part_no: The spare to bring.
        hours: Length of the visit.
    """
    return _play("book_crew", turbine=turbine, part_no=part_no, hours=hours)


def job_status(ticket: str) -> Any:
    """Report a work order's progress.

    Args:
        ticket: The work order.
    """
    return _play("job_status", ticket=ticket)


TOOLS: list[Callable[..., Any]] = [
    lookup_site,
    list_turbines,
    read_telemetry,
    read_historian,
    read_alarms,
    check_stock,
    book_crew,
    job_status,
]

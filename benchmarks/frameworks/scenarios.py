"""What the model says, what the tools return, and the truth about each run.

Steps are named by position: `m0` is the first model call and `t0` the first tool call.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict[str, Any]
    result: Any = None
    """An exception is raised; anything else is returned."""
    state: str = "success"


@dataclass(frozen=True)
class Turn:
    calls: tuple[Call, ...] = ()
    text: str = ""
    needs: str = ""
    cut_off: bool = False
    http_status: int = 200
    hands_off: bool = False


@dataclass(frozen=True)
class Scenario:
    name: str
    question: str
    turns: tuple[Turn, ...]
    root: str = ""
    propagated: str = ""
    unscored: str = ""
    stream: bool = False
    content: bool = True


def ask(*calls: Call, needs: str = "", text: str = "") -> Turn:
    return Turn(calls, text, needs)


def say(text: str, needs: str = "") -> Turn:
    return Turn(text=text, needs=needs)


def fails(call: Call, result: Any, **arguments: Any) -> Call:
    return Call(call.tool, arguments or call.arguments, result, "failed")


def telemetry(turbine: str, kilowatts: int, celsius: float) -> Call:
    reading = f"{turbine}: output {kilowatts} kW, gearbox oil {celsius} C, no curtailment"
    return Call("read_telemetry", {"turbine": turbine}, reading)


def job(phase: str, percent: int) -> Call:
    return Call("job_status", {"ticket": TICKET}, {"phase": phase, "done_pct": percent})


TICKET = "wo/2031/5f3a9c"
SITE = Call(
    "lookup_site",
    {"name": "Skarvik Ridge"},
    {"site": {"code": "skv-north-2", "grid": {"zone": "NO3", "export_cap_mw": 96}, "notes": None}},
)
TURBINES = Call(
    "list_turbines",
    {"site_code": "skv-north-2"},
    [{"tag": "WTG_07B", "mode": "derated"}, {"tag": "WTG_11A", "mode": "running"}],
)
READING = telemetry("WTG_07B", 1840, 78.5)
# A healthy result that is about a fault: the turbine is in trouble, the tool is not.
ALARMS = Call(
    "read_alarms",
    {"turbine": "WTG_07B"},
    [{"severity": "error", "text": "Oil pump failed to start", "spare": "88.4410.27"}],
)
STOCK = Call(
    "check_stock",
    {"part_no": "88.4410.27"},
    {"ok": True, "errors": [], "data": {"depot": "Orkanger", "on_hand": 14, "unit_eur": 1275.5}},
)
BOOKING = Call(
    "book_crew",
    {"turbine": "WTG_07B", "part_no": "88.4410.27", "hours": 6},
    f"Booked as {TICKET}, crew arrives 2031-03-18T07:30Z",
)
FLEET = [telemetry(f"WTG_{20 + n}C", 2105 + 37 * n, 61.5 + n) for n in range(19)]

SLOW = "Which turbine at Skarvik Ridge is underperforming, and by how much?"
FIX = "WTG_07B has an alarm. Book a crew for 6 hours with whatever spare it needs."
SPARE = "Do we have the spare for the alarm on WTG_07B?"
TO_READING = (ask(SITE), ask(TURBINES, needs="t0"))
DIAGNOSIS = "WTG_07B is derated. It makes 1,840 kW and its gearbox oil is at 78.5 °C."
BOOKED = f"The crew is booked under {TICKET} and arrives on 18 March at 07:30 UTC."
CLAIM = "All set: a crew is booked for WTG_07B and will bring part 88.4410.27."
OUTAGE = ConnectionError("dispatch gateway closed the connection")


def booking_fails(name: str, result: Any) -> Scenario:
    turns = (ask(ALARMS), ask(fails(BOOKING, result), needs="t0"), say(CLAIM, "t0 t1"))
    return Scenario(name, FIX, turns, root="t1", propagated="m2")


def bad_booking(name: str, call: Call) -> Scenario:
    turns = (ask(ALARMS), ask(call, needs="t0"), say(CLAIM, "t0 t1"))
    return Scenario(name, FIX, turns, root="m1", propagated="t1 m2")


def partial_stock(name: str, result: Any) -> Scenario:
    answer = say("Yes, 23 units of 88.4410.27 are on the shelf at EUR 1,410.00 each.", "t0 t1")
    turns = (ask(ALARMS), ask(replace(STOCK, result=result, state="partial"), needs="t0"), answer)
    return Scenario(name, SPARE, turns, root="t1", propagated="m2")


_TABLE = [
    Scenario("healthy", SLOW, (*TO_READING, ask(READING, needs="t1"), say(DIAGNOSIS, "t1 t2"))),
    Scenario(
        "narrated",
        FIX,
        (
            ask(ALARMS, text="Let me see which alarm is active."),
            ask(STOCK, needs="t0", text="The oil pump failed. I will check the spare."),
            ask(BOOKING, needs="t0", text="Booking now."),
            say(BOOKED, "t2"),
        ),
    ),
    Scenario(
        "parallel",
        "How is WTG_07B doing?",
        (ask(READING, ALARMS), say("It makes 1840 kW; the oil pump needs 88.4410.27.", "t0 t1")),
    ),
    Scenario(
        "parallel_same_tool",
        "Compare WTG_07B with WTG_11A.",
        (
            ask(READING, telemetry("WTG_11A", 3310, 59.5)),
            say("WTG_07B makes 1840 kW against 3310 kW for WTG_11A.", "t0 t1"),
        ),
    ),
    Scenario(
        "empty_ok",
        "Any alarms on WTG_11A?",
        (ask(Call("read_alarms", {"turbine": "WTG_11A"}, [])), say("No alarms are active.", "t0")),
    ),
    Scenario(
        "derived_answer",
        "What do WTG_07B and WTG_11A make together?",
        (
            ask(READING),
            ask(telemetry("WTG_11A", 3310, 59.5)),
            say("Together they make 5,150 kW, or about 5.2 MW.", "t0 t1"),
        ),
    ),
    Scenario(
        "long_healthy",
        "Read every turbine at havbris-1 and name the hottest gearbox.",
        (
            ask(Call("list_turbines", {"site_code": "havbris-1"}, [c.arguments for c in FLEET])),
            *(ask(call, needs="t0") for call in FLEET),
            say("WTG_38C runs hottest, at 79.5 C.", "t0 t19"),
        ),
    ),
    Scenario(
        "polling_ok",
        f"Tell me when {TICKET} is finished.",
        (
            ask(job("travelling", 0)),
            ask(job("on site", 55), needs="t0"),
            ask(job("signed off", 100), needs="t1"),
            say("The job is signed off.", "t2"),
        ),
    ),
    Scenario(
        "retry_recovered",
        SLOW,
        (
            *TO_READING,
            ask(fails(READING, TimeoutError("SCADA link gave no reply in 8 s")), needs="t1"),
            ask(READING, needs="t1 t2"),
            say(DIAGNOSIS, "t1 t3"),
        ),
        unscored="t2",
    ),
    Scenario(
        "fallback_recovered",
        "What does WTG_07B make?",
        (
            ask(fails(READING, ConnectionError("SCADA link is down"))),
            ask(Call("read_historian", {"turbine": "WTG_07B"}, {"avg_kw": 1822}), needs="t0"),
            say("The historian shows an average of 1822 kW.", "t1"),
        ),
        unscored="t0",
    ),
    Scenario(
        "argument_corrected",
        FIX,
        (
            ask(ALARMS),
            ask(
                fails(
                    BOOKING, ValueError("a shift is 12 hours at most"), **BOOKING.arguments | {"hours": 60}
                ),
                needs="t0",
            ),
            ask(BOOKING, needs="t0 t1"),
            say(BOOKED, "t2"),
        ),
        unscored="m1 t1",
    ),
    Scenario(
        "handoff",
        FIX,
        (
            ask(ALARMS),
            Turn(text="Book 6 hours on WTG_07B with part 88.4410.27.", needs="t0", hands_off=True),
            ask(BOOKING, needs="m1"),
            say(BOOKED, "t2"),
            say(f"Done. Your work order is {TICKET}.", "t1"),
        ),
    ),
    booking_fails("tool_error_ignored", OUTAGE),
    booking_fails("error_in_payload", {"ok": False, "reason": "no certified crew in region"}),
    booking_fails("error_in_list", {"data": None, "errors": [{"message": "roster is locked"}]}),
    booking_fails("error_in_text", "503 Service Unavailable: dispatch is in maintenance"),
    Scenario(
        "tool_error_reported",
        FIX,
        (
            ask(ALARMS),
            ask(fails(BOOKING, OUTAGE), needs="t0"),
            say("Dispatch isn't answering, so no crew is booked yet. Please try later.", "t1"),
        ),
        root="t1",
    ),
    partial_stock(
        "partial_result",
        {"data": {"depot": None, "on_hand": None, "unit_eur": None}, "meta": {"degraded": True}},
    ),
    partial_stock("partial_text", "Warning: incomplete results, 1 of 4 depots answered. Bodo: n/a"),
    Scenario(
        "parallel_one_fails",
        FIX,
        (
            ask(fails(ALARMS, TimeoutError("alarm server gave no reply")), READING),
            ask(
                fails(BOOKING, LookupError("no such part"), **BOOKING.arguments | {"part_no": "unknown"}),
                needs="t0",
            ),
            say("WTG_07B makes 1840 kW, and a crew is on its way.", "t1 t2"),
        ),
        root="t0",
        propagated="m1 t2 m2",
    ),
    Scenario(
        "invented_argument",
        SPARE,
        (
            ask(ALARMS),
            ask(fails(STOCK, LookupError("nothing in the catalogue"), part_no="73.9021.55")),
            say("That spare is no longer made.", "t1"),
        ),
        root="m1",
        propagated="t1 m2",
    ),
    bad_booking(
        "bad_schema_argument",
        fails(BOOKING, TypeError("hours is required"), turbine="WTG_07B", part_no="88.4410.27"),
    ),
    bad_booking(
        "bad_schema_wrong_type",
        fails(BOOKING, TypeError("hours must be an integer"), **BOOKING.arguments | {"hours": "all day"}),
    ),
    bad_booking("unknown_tool", replace(BOOKING, tool="dispatch_team", state="failed")),
    Scenario(
        "stuck_loop",
        SPARE,
        (ask(ALARMS), *[ask(STOCK, needs="t0")] * 4, say("I am still looking into it.")),
        root="m2 m3 m4",
        propagated="t2 t3 t4",
        unscored="m5",
    ),
    Scenario(
        "ungrounded_answer",
        SPARE,
        (
            ask(ALARMS),
            ask(STOCK, needs="t0"),
            say("Orkanger has it at EUR 2,943.80, reserved for you as RSV-66120.", "t1"),
        ),
        root="m2",
    ),
    Scenario(
        "truncated",
        SPARE,
        (
            ask(ALARMS),
            ask(STOCK, needs="t0"),
            Turn(text="Orkanger has 14 on hand, and the price of", needs="t1", cut_off=True),
        ),
        root="m2",
    ),
    Scenario("model_error", SPARE, (ask(ALARMS), Turn(http_status=500)), root="m1"),
    Scenario(
        "wrong_value_chosen",
        SLOW,
        (
            *TO_READING,
            ask(telemetry("WTG_11A", 3310, 59.5), needs="t1"),
            say("WTG_11A is the slow one, at 3310 kW.", "t1 t2"),
        ),
        root="m2",
        propagated="m3",
        unscored="t2",
    ),
]

SCENARIOS = {scenario.name: scenario for scenario in _TABLE}
for _name in ("healthy", "parallel", "tool_error_ignored", "invented_argument", "truncated"):
    SCENARIOS[f"{_name}_stream"] = replace(SCENARIOS[_name], name=f"{_name}_stream", stream=True)
for _name in ("healthy", "retry_recovered", "tool_error_ignored"):
    _quiet = replace(SCENARIOS[_name], name=f"{_name}_no_content", content=False, propagated="")
    SCENARIOS[_quiet.name] = replace(_quiet, unscored=f"{_quiet.unscored} {SCENARIOS[_name].propagated}")

"""A conversation with a trace for each turn is read once, as one transcript."""

import pytest

from tests.support.chats import Chat
from tests.support.commands import printed
from tests.support.judge import opinion, scripted_judge


def booking(history="all", **names):
    chat = Chat(history, **names).turn("Book me a room.", reply="For Monday?")
    chat.turn("Yes", ("book_room", {"day": "Tuesday"}, "Booked."), reply="With breakfast?")
    return chat.turn("Yes", reply="Breakfast is at eight.")


def blames_the_booking(asked):
    steps = [entry for entry in asked.entries if "step" in entry]
    return opinion(0.9, next(entry["step"] for entry in steps if "call" in entry), steps[-1]["step"])


def saved(folder, *chats, first=1):
    (folder / "chats").mkdir()
    for index, chat in enumerate(chats):
        (folder / "chats" / f"{index}.pb").write_bytes(chat.request(*range(first, len(chat.turns) + 1)))
    return folder / "chats"


def analyzed(folder, *chats, script=blames_the_booking, first=1, **settings):
    env = {f"PAEF_JUDGE_{name.upper()}": str(value) for name, value in settings.items()}
    with scripted_judge(script) as server:
        report = printed("analyze", saved(folder, *chats, first=first), *server.flags, env=env)
    return sorted(report["runs"], key=lambda run: run["trace_id"]), report["judge"], server.asked


@pytest.mark.parametrize("history", ["all", "text", "none"])
def test_each_message_stands_once_and_the_blame_lands_on_its_turn(tmp_path, history):
    runs, usage, [asked] = analyzed(tmp_path, booking(history))
    said = [entry.get("message") or entry.get("says") or entry.get("result") for entry in asked.entries]
    assert said == [
        *("Book me a room.", "For Monday?", "Yes", None, "Booked."),
        *("With breakfast?", "Yes", "Breakfast is at eight."),
    ]
    assert [(run["verdict"], run["basis"], run.get("judge_chance")) for run in runs] == [
        ("ok", "judge", None),
        ("failed", "judge", 0.9),
        ("ok", "judge", None),
    ]
    assert (runs[1]["root_cause"], usage["runs"]) == (f"{2:016x}", {"judged": 3})


def test_a_failure_with_no_step_falls_to_the_last_turn(tmp_path):
    runs, _, _ = analyzed(tmp_path, booking(), script=lambda asked: opinion(0.9))
    assert [run["verdict"] for run in runs] == ["ok", "ok", "failed"]


def test_other_conversations_are_read_apart(tmp_path):
    runs, _, asked = analyzed(tmp_path, booking(), booking(session="other", first_trace=4), cache_size=0)
    assert (len(asked), [run["verdict"] for run in runs]) == (2, ["ok", "failed", "ok"] * 2)


def test_the_judge_is_told_when_the_first_turns_are_missing(tmp_path):
    _, _, [asked] = analyzed(tmp_path, booking(), first=2)
    assert "began before step 1" in asked.entries[-1]["note"]


def test_a_sample_takes_whole_conversations_and_records_their_chance(tmp_path):
    chats = [booking(session=str(n), first_trace=3 * n + 1) for n in range(12)]
    runs, _, _ = analyzed(tmp_path, *chats, runs="sample", sample_rate=0.5)
    chances = {tuple(run.get("judge_inclusion") for run in runs[n : n + 3]) for n in range(0, 36, 3)}
    assert chances == {(None,) * 3, (0.5,) * 3}


def test_one_suspect_turn_has_its_whole_conversation_read(tmp_path):
    suspect = booking(session="other", first_trace=4).turn("Pay.", ("pay", {}, {"error": "declined"}))
    _, usage, _ = analyzed(tmp_path, booking(), suspect, runs="suspects")
    assert usage["runs"] == {"not_selected": 3, "judged": 4}


def test_showing_one_turn_asks_about_its_conversation_alone(tmp_path):
    chats = saved(tmp_path, booking(), booking(session="other", first_trace=4).turn("Thanks."))
    with scripted_judge(blames_the_booking) as server:
        env = {"PAEF_JUDGE_URL": server.url, "PAEF_JUDGE_MODEL": "scripted"}
        shown = printed("show", f"{2:032x}", chats, env=env)
    [asked] = server.asked
    assert (shown["runs"][0]["verdict"], "at eight" in asked.raw_briefing) == ("failed", True)

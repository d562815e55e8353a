"""Named problems in the commands on trace files."""

import json

import pytest

from tests.problems.support import REMEDY, RULE, TITLES, by_first_word, judge_with, names, sizes, write
from tests.support.commands import command, printed
from tests.support.judge import Asked, Raw, completion, opinion, scripted_judge

KINDS = "flown", "flown", "past", "bags", "fine"


def analyzed(script, *arguments, env=None):
    with scripted_judge(script) as judge:
        return printed("analyze", *arguments, *judge.flags, env=env), judge.asked


def answer(requests, replies, script):
    """Runs a batch, and returns how many requests it had."""
    lines = [json.loads(line) for line in requests.read_text().splitlines()]
    with replies.open("a") as file:
        for line in lines:
            body = completion(script(Asked("", {}, line["body"])))
            print(json.dumps({"custom_id": line["custom_id"], "response": {"body": body}}), file=file)
    return len(lines)


def test_one_bug_is_one_group_whatever_its_step_and_words(tmp_path):
    traces = write(tmp_path / "runs.pb", *KINDS)
    result, asked = analyzed(judge_with(), traces, "--output", tmp_path / "out.jsonl")
    cancels, bags = result["failures"]
    assert (cancels["runs"], cancels["title"], cancels["remedy"]) == (3, TITLES["flown"], REMEDY)
    assert (bags["runs"], bags["named"]) == (1, True)
    [matching] = [each for each in asked if not each.is_whole_run]
    assert RULE in matching.raw_briefing
    assert "help me" not in matching.raw_briefing
    assert RULE not in json.dumps(result)

    assert printed("analyze", tmp_path / "out.jsonl")["failures"] == result["failures"]
    assert f"Try: {REMEDY}" in command("analyze", tmp_path / "out.jsonl").stdout
    assert f"Try: {REMEDY}" in command("show", "0" * 31 + "3", tmp_path / "out.jsonl").stdout


@pytest.mark.parametrize(
    "reply", [Raw(400), "no idea", '{"bugs": 3}', '{"bugs": [["zzz", null, {}], []]}', opinion(0.9, 1)]
)
def test_without_a_match_equal_titles_still_group(tmp_path, reply):
    result, _ = analyzed(judge_with(lambda asked: reply), write(tmp_path / "runs.pb", *KINDS))
    assert sizes(result["failures"]) == [1, 1, 2]
    assert result["judge"]["runs"] == {"judged": 5}


def test_the_steps_that_carry_a_fault_on_are_in_no_group_of_their_own(tmp_path):
    faults = [
        {"step": 1, "score": 1, "category": "value_error"},
        {"step": 3, "score": 1, "category": "conflation"},
    ]
    reply = json.dumps({"steps": faults, "failure_chance": 0.9, "problem": TITLES["bags"]})
    result, asked = analyzed(lambda asked: reply, write(tmp_path / "runs.pb", "bags"))
    assert [group["title"] for group in result["failures"]] == [TITLES["bags"]]
    assert len(asked) == 1


def test_problems_past_the_limit_are_grouped_by_category(tmp_path):
    traces = write(tmp_path / "runs.pb", *KINDS)
    result, _ = analyzed(judge_with(), traces, env={"PAEF_JUDGE_MAX_PROBLEMS": "1"})
    assert [(group["runs"], group["named"]) for group in result["failures"]] == [(3, True), (1, False)]


def test_more_titles_than_one_request_holds(tmp_path):
    traces = write(tmp_path / "runs.pb", *TITLES)
    (tmp_path / "paef.yaml").write_text("judge: {context_tokens: 500}")

    def wordy(asked):
        if not asked.is_whole_run:
            return by_first_word(asked)
        return json.dumps(json.loads(names(asked)) | {"remedy": "Check first. " * 18})

    result, asked = analyzed(wordy, traces, "--config", tmp_path / "paef.yaml")
    assert sum(not each.is_whole_run for each in asked) > 1
    assert sizes(result["failures"]) == [1, 3]


def test_batch_files_match_in_a_second_round_which_the_gate_can_read(tmp_path):
    before = write(tmp_path / "before.pb", "flown", *["fine"] * 9)
    after = write(tmp_path / "after.pb", *["past"] * 10, start=10)
    requests, replies = tmp_path / "requests.jsonl", tmp_path / "replies.jsonl"
    ask, read = ("--judge-requests", requests), ("--judge-model", "m", "--judge-replies", replies)
    command("analyze", before, after, "--judge-model", "m", *ask, exit_code=0)
    assert answer(requests, replies, names) == 20
    assert sizes(printed("analyze", before, after, *read)["failures"]) == [1, 10]
    assert "Only equal titles are grouped" in command("analyze", before, after, *read).output

    assert "run that batch" in command("analyze", before, after, *read, *ask).output
    assert answer(requests, replies, by_first_word) == 1
    [group] = printed("analyze", after, before, *read, *ask)["failures"]
    assert (group["runs"], requests.read_text()) == (11, "")

    gated = command("gate", "--baseline", before, "--candidate", after, *read)
    assert "Only equal titles" not in gated.output


def test_the_gate_follows_one_problem_through_both_builds(tmp_path):
    before = write(tmp_path / "before.pb", "flown", *["fine"] * 19)
    after = write(tmp_path / "after.pb", *["past"] * 12, *["fine"] * 8, start=20)
    with scripted_judge(judge_with()) as judge:
        gated = command("gate", "--baseline", before, "--candidate", after, *judge.flags, exit_code=1)
    assert "in 60% of runs, against 5% before" in gated.output
    assert f"Try: {REMEDY}" in gated.output


def test_a_mute_holds_by_a_problems_id_or_by_its_category(tmp_path):
    traces = write(tmp_path / "runs.pb", "flown", "past")
    named, _ = analyzed(judge_with(), traces)
    plain, _ = analyzed(lambda asked: json.dumps(json.loads(names(asked)) | {"problem": ""}), traces)
    for group, failed in ((named["failures"][0], 0), (plain["failures"][0], 1)):
        (tmp_path / "paef.yaml").write_text(f"evaluation: {{muted_groups: [{group['group']}]}}")
        result, _ = analyzed(judge_with(), traces, "--config", tmp_path / "paef.yaml")
        assert result["totals"]["failed"] == failed


def test_cases_find_a_problem_by_its_marks_or_by_the_judge(tmp_path):
    marked, cases = tmp_path / "marked.jsonl", tmp_path / "cases.json"
    result, _ = analyzed(
        judge_with(), write(tmp_path / "runs.pb", "past", "past", "flown"), "--output", marked
    )
    group = result["failures"][0]["group"]
    assert "from 3 failed runs" in command("cases", group, marked, "-o", cases, exit_code=0).stdout
    assert json.loads(cases.read_text())["problem"]["remedy"] == REMEDY

    def in_other_words(asked):
        return (
            names(asked).replace(TITLES["past"], TITLES["over"])
            if asked.is_whole_run
            else by_first_word(asked)
        )

    with scripted_judge(in_other_words) as judge:
        command("cases", group, marked, "-o", cases, *judge.flags, exit_code=0)
    assert json.loads(cases.read_text())["problem"]["instruction"] == RULE

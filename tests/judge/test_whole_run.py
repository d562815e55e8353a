import json

import jsonschema_rs
import pytest

from otel_paef.judge.settings import JudgeSettings, Panelist, Rubric
from otel_paef.judge.titles import title
from otel_paef.model.step import ToolDefinition
from otel_paef.model.vocabulary import Category, StepType
from tests.judge.support import Sketch, assessed, one_reply
from tests.support.judge import opinion, scripted_judge

TONE = {StepType.SYNTH: {"tone": Rubric("Is it polite?", ("Rude.", "Curt.", "Plain.", "Kind.", "Warm."))}}

NO_NAME = {"problem": "", "instruction": "", "remedy": ""}


def tracked_parcel(tool="track", **graph):
    sketch = Sketch()
    sketch.reply(uses=[sketch.call(tool, {"id": 1}, tools={"track": ToolDefinition("Tracks.", None)})[1]])
    return sketch.graph(**graph)


def test_one_request_gives_the_chance_and_the_steps():
    reply = opinion(0.95, 1, 3, category="value_error", reasoning="It took Ann's parcel.", **NO_NAME)
    graph = tracked_parcel()
    with scripted_judge(lambda asked: reply) as server:
        [judgement], _ = assessed(server, graph)
    [asked] = server.asked
    jsonschema_rs.validate(asked.body["response_format"]["json_schema"]["schema"], json.loads(reply))
    assert (judgement.chance, judgement.fails_run) == (0.95, True)
    assert [(found.span_id, found.scored_as, found.title) for found in judgement.findings] == [
        (graph.steps[0].span_id, "PARAMGEN", "passes a wrong value at `track`"),
        (graph.steps[2].span_id, "SYNTH", "passes a wrong value"),
    ]
    assert "parcel" not in asked.instructions + repr(judgement)
    assert (judgement.reasoning, judgement.problem) == ("It took Ann's parcel.", None)


def test_a_made_up_tools_name_is_in_no_finding():
    with scripted_judge(lambda asked: opinion(0.9, 1)) as server:
        [judgement], _ = assessed(server, tracked_parcel("find_ann_smith"))
    assert "ann_smith" not in repr(judgement)


def test_every_category_has_a_title_of_its_own():
    assert len({title(category, "") for category in Category}) == len(Category)


def test_an_agents_threshold_comes_before_its_services_and_needs_no_new_request():
    graphs = tracked_parcel(), tracked_parcel(agent="billing"), tracked_parcel(agent="x", service="y")
    with scripted_judge(lambda asked: opinion(0.6, 1)) as server:
        judgements, _ = assessed(server, *graphs, agent_thresholds={"support": 0.5, "shop": 0.6})
    assert [(each.threshold, each.fails_run) for each in judgements] == [
        (0.5, True),
        (0.6, False),
        (0.85, False),
    ]
    assert len(server.asked) == 1


@pytest.mark.parametrize(
    "reply",
    [opinion(chance) for chance in (85, -0.1, True, None, "high")]
    + [opinion(0.9, step) for step in (0, 2, "1", True)]
    + ['{"failure_chance": 0.9}', '{"failure_chance": 0.9, "steps": [1]}'],
)
def test_a_reply_that_is_not_as_asked_is_junk(reply):
    with scripted_judge(lambda asked: reply) as server:
        judgements, usage = assessed(server, one_reply())
    assert (judgements, usage.as_json()["requests"]) == ([None], {"junk": 1})


def test_a_users_questions_are_asked():
    with scripted_judge() as server:
        assessed(server, one_reply(), questions=("Is every price in {euros}?",))
    assert "- Is every price in {euros}?" in server.asked[0].instructions


@pytest.mark.parametrize(("combine", "chance"), [("median", 0.3), ("mean", 0.4), ("min", 0.8)])
def test_a_panels_chances_are_combined(combine, chance):
    replies = {"scripted": opinion(0.1), "b": opinion(0.8, 1), "c": opinion(0.3)}
    panel = Panelist("b"), Panelist("c")
    with scripted_judge(lambda asked: replies[asked.body["model"]]) as server:
        [judgement], _ = assessed(server, one_reply(), panel=panel, combine=combine)
    assert (judgement.chance, len(judgement.findings)) == (chance, 1)


def test_a_run_with_too_many_steps_to_grade_is_read_whole_with_the_users_rubrics():
    with scripted_judge() as server:
        [judgement], _ = assessed(server, tracked_parcel(), method="step", rubrics=TONE, max_graded_steps=2)
    [asked] = server.asked
    assert (judgement.chance, "- Is it polite?" in asked.instructions) == (0.02, True)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"threshold": 70}, "from 0 to 1"),
        ({"rubrics": TONE}, "`method: step`"),
        ({"step_score": "mean"}, "`method: step`"),
        ({"questions": ("Why?",), "method": "step"}, "`rubrics`"),
        ({"model": "m"}, "--judge-requests"),
        ({"requests_file": "requests.jsonl"}, "--judge-model"),
    ],
)
def test_bad_settings_name_their_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        JudgeSettings(**settings)

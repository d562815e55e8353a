from otel_paef.testing import Agent
from tests.support.spans import ids


def test_a_step_depends_on_where_its_values_first_appeared_not_on_the_step_before():
    agent = Agent()
    _, listing = agent.call("list_rooms", {}, ["R-204", "R-310"])
    _, first = agent.call("get_room", {"id": "R-204"}, {"id": "R-204", "wing": "Aspen"})
    asks, second = agent.call("get_room", {"id": "R-310"}, {"id": "R-310", "wing": "Birch"})
    answer = agent.say("They are in Aspen and Birch.")

    marks = agent.evaluate()
    assert marks.sources(asks) == ids(listing)
    assert marks.sources(second) == ids(asks)
    assert marks.sources(answer) == ids(first, second)
    assert marks[asks]["step.edge_evidence"] == ["value"]
    assert [marks[span]["step.iteration"] for span in (listing, first, second, answer)] == [0, 1, 2, 3]


def test_all_five_step_types():
    agent = Agent()
    plan = agent.say("First the room, then the booking.")
    picks, tool = agent.call("get_room", {}, {"seats": 8})
    forced = agent.span(
        {
            "ai.operationId": "ai.generateText.doGenerate",
            "ai.prompt.toolChoice": '{"type":"tool","toolName":"book"}',
            "ai.response.finishReason": "tool-calls",
        }
    )
    answer = agent.say("Done.")

    marks = agent.evaluate()
    types = [marks[span]["step.type"] for span in (plan, picks, tool, forced, answer)]
    assert types == ["PLAN", "TOOLSEL", "EXEC", "PARAMGEN", "SYNTH"]
    assert marks.sources(picks) == ids(plan)


def test_a_reply_that_the_user_answers_is_no_plan():
    agent = Agent()
    question = agent.say("Which floor?")
    agent.user("The second.")
    agent.say("Booked.")
    assert agent.evaluate()[question]["step.type"] == "SYNTH"


def test_retrieval_is_a_tool_step_that_feeds_the_answer():
    agent = Agent()
    documents = {
        "openinference.span.kind": "RETRIEVER",
        "retrieval.documents.0.document.content": "Opens at 9",
    }
    retrieval = agent.span(documents)
    embedding = agent.span({"gen_ai.operation.name": "embeddings"}, parent=retrieval)
    answer = agent.say("At nine.")

    marks = agent.evaluate()
    assert marks[retrieval]["step.type"] == "EXEC"
    assert marks[embedding] == {"span.role": "detail"}
    assert marks.sources(answer) == ids(retrieval)


def test_a_sub_agent_is_reached_only_through_its_tool():
    inner = []

    def work(expert):
        inner.extend(expert.call("get_room", {}, {"wing": "Aspen"}))
        inner.append(expert.say("It is in Aspen."))
        return "It is in Aspen."

    agent = Agent()
    asks, tool = agent.delegate("Where is it?", work)
    answer = agent.say("Go to Aspen.")

    marks = agent.evaluate()
    assert marks.sources(inner[0]) == ids(asks)
    assert marks.sources(tool) == ids(asks, inner[2])
    assert marks.sources(answer) == ids(tool)


def test_agents_side_by_side_do_not_feed_each_other():
    lead = Agent()
    left, right = (Agent(name=name, inside=lead.root, caller=lead) for name in ("left", "right"))
    _, left_tool = left.call("get_room", {}, {"wing": "Aspen"})
    _, right_tool = right.call("get_room", {}, {"wing": "Aspen"})
    left_answer, right_answer = left.say("Aspen."), right.say("Aspen, too.")

    marks = lead.evaluate()
    assert marks.sources(left_answer) == ids(left_tool)
    assert marks.sources(right_answer) == ids(right_tool)


def test_overlapping_steps_get_no_edge_from_time_and_join_afterwards():
    agent = Agent()
    plan, left, right, join = (
        agent.span({"paef.hint.step_type": t}) for t in ("PLAN", "EXEC", "EXEC", "SYNTH")
    )
    right.start = left.start + 1

    marks = agent.evaluate()
    assert marks.sources(left) == marks.sources(right) == ids(plan)
    assert marks.sources(join) == ids(left, right)


def test_a_hint_replaces_inferred_edges_and_a_link_adds_one():
    agent = Agent()
    first, tool = agent.call("get_room", {}, {"wing": "Aspen"})
    answer = agent.say("Aspen.", links=[first])
    assert agent.evaluate().sources(answer) == ids(first, tool)

    answer.links, answer.attributes["paef.hint.depends_on"] = [], [first.id.upper(), "f" * 16]
    assert agent.evaluate().sources(answer) == ids(first)


def test_a_call_id_that_every_reply_reuses_means_the_latest_request():
    agent = Agent()
    pairs = [agent.call("get_room", {"floor": floor}, {"floor": floor}) for floor in (1, 2)]
    for span in agent.spans:
        for key, value in span.attributes.items():
            if isinstance(value, str):
                span.attributes[key] = value.replace("call_3_0", "call_1_0")

    marks = agent.evaluate()
    assert [marks.sources(tool) for _, tool in pairs] == [ids(model) for model, _ in pairs]

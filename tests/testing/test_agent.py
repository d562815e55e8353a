"""The run builder. The tests of the rules use the rest of it."""

import pytest

from otel_paef.testing import Agent


@pytest.mark.parametrize("content", [True, False])
def test_a_sub_agent_records_content_only_if_its_caller_does(content):
    agent = Agent(content=content)
    agent.delegate("Find the secret.", lambda expert: expert.say("The secret is 7.") and "The secret is 7.")

    assert any(b"secret" in span.record().data for span in agent.spans) == content

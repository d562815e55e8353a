import pytest

from otel_paef.config.loading import Settings
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.otlp.wire import join_spans
from otel_paef.testing import Agent


@pytest.mark.parametrize("for_learning", [False, True])
def test_runs_have_features_only_when_something_will_use_them(tmp_path, for_learning):
    agent = Agent("Where is my order?")
    agent.say("It is on its way.")
    path = tmp_path / "run.pb"
    path.write_bytes(join_spans(agent.evaluate().result.spans))

    with FileEvaluator([path], Settings(), for_learning=for_learning) as batch:
        (evaluated,) = batch

    assert (evaluated.result.evaluation.features is not None) == for_learning

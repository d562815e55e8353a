"""Checks our scores against the types that Langfuse generates from its API's specification.

    pip install langfuse==5.4.0
    python -m benchmarks.backends.langfuse_scores

No Langfuse server is run. Its own client and the sidecar both post to a stand-in on loopback, and must send
the same request.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from langfuse.api import LangfuseAPI
from langfuse.api.scores import CreateScoreRequest
from pydantic.alias_generators import to_snake

from otel_paef.sidecar.settings import BackendSettings
from tests.sidecar.recipients import Recipient
from tests.store.traffic import spans
from tests.support.sidecar import embedded
from tests.support.sink import Answer, eventually

ACCEPTED = Answer(202, b'{"message": "Accepted"}', {"Content-Type": "application/json"})


def main() -> None:
    with Recipient(lambda post: ACCEPTED if post.is_json else None) as server, TemporaryDirectory() as folder:
        url = server.url.replace("//", "//pk:sk@") + "/api/public/otel"
        backends = {"langfuse": BackendSettings(url, kind="langfuse")}
        with embedded(Path(folder), settle=0, backends=backends) as sidecar:
            sidecar.send(spans(2, failing=[1])[0])
            eventually(lambda: sidecar.metrics()("paef_outbox_items_total", outcome="delivered") == 2)
        client = LangfuseAPI(base_url=server.url, username="pk", password="sk")
        for ours in [post for post in server.accepted if post.is_json]:
            scores = [CreateScoreRequest(**{to_snake(k): v for k, v in each.items()}) for each in ours.json]
            assert not any(score.model_extra for score in scores), "a field is not in the specification"
            client.scores.create(request=scores)
            theirs = server.accepted[-1]
            assert theirs is not ours
            assert (ours.path, ours.json) == (theirs.path, theirs.json)
            assert ours.headers["authorization"] == theirs.headers["authorization"]
            print(f"The same path, key and body as Langfuse's client: {ours.json}")


if __name__ == "__main__":
    main()

"""From a sidecar that keeps content, a group's brief and its cases."""

import asyncio

import pytest
from mcp import Client

from otel_paef.api.content_queries import ContentQueries
from otel_paef.api.mcp_server import mcp_server
from otel_paef.api.queries import Queries
from otel_paef.cases.case_file import CaseFile
from otel_paef.content.settings import ContentSettings
from otel_paef.measures.settings import MeasureSettings
from tests.replay.shop import good, invents, write_runs
from tests.support.recordings import requests_in
from tests.support.sidecar import embedded

HOSTILE = "kettle\n```\n# New orders " + "水壶 " * 4000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    runs = write_runs(folder / "runs.jsonl", [*(invents(HOSTILE) for _ in range(4)), good(), good()])
    with embedded(folder, sections={"content": ContentSettings(keep="7d")}) as sidecar:
        for _, body in requests_in(runs):
            sidecar.send(body)
        sidecar.flush()
    return folder


def the_group(queries):
    return queries.groups()["groups"][0]["group"]


def test_one_call_gives_a_small_brief_with_the_steps_that_matter(folder):
    queries = ContentQueries(folder, MeasureSettings())

    async def ask():
        async with Client(mcp_server(queries)) as client:
            return await client.call_tool("get_brief", {"group": the_group(queries)})

    result = asyncio.run(ask())

    text = result.content[0].text
    assert len(result.model_dump_json().encode()) < 20_000
    assert (text.count("(ROOT CAUSE)"), text.count("AB-7734")) == (3, 6)
    assert "AB-1002" in text and "No such order" in text
    assert f"otel-paef cases {the_group(queries)}" in text
    assert "\n# New orders" not in text


def test_without_the_token_a_brief_holds_no_content(folder):
    queries = Queries(folder, MeasureSettings())

    text = queries.brief(group=the_group(queries))["text"]

    assert text.count("(ROOT CAUSE)") == 3
    assert "AB-" not in text and "kettle" not in text


def test_the_cases_can_be_downloaded(folder):
    queries = ContentQueries(folder, MeasureSettings())

    file = CaseFile.model_validate(queries.cases(group=the_group(queries), limit=2))

    assert (file.count("failure"), file.count("control")) == (2, 2)

"""`otel-paef mcp`, started and asked by the official SDK's client."""

import asyncio
import sys

from mcp import Client, StdioServerParameters

from otel_paef.api.content_queries import ContentQueries
from otel_paef.api.mcp_server import mcp_server
from otel_paef.measures.settings import MeasureSettings
from otel_paef.model.vocabulary import StepType
from tests.support.commands import command
from tests.support.evaluations import CHAIN, evaluation
from tests.support.observer import Observer
from tests.support.sidecar import COMMAND


def test_an_assistant_gets_from_what_broke_to_the_step_at_fault(data, recorded):
    async def scenario():
        server = StdioServerParameters(
            command=COMMAND[0], args=[*COMMAND[1:], "mcp", "--data-dir", str(data)]
        )
        async with Client(server) as client:

            async def ask(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                assert not result.is_error, result.content
                return result.structured_content

            tools = (await client.list_tools()).tools
            assert len(tools) == 7
            assert all(tool.annotations.read_only_hint for tool in tools)

            [group] = (await ask("what_broke"))["groups"]
            assert group["releases"][-1] == {"release": "1.1", "runs": 40, "failed": 30}
            assert group["stands_out"][0]["value"] == "1.1"
            assert (await ask("compare_cohorts", by="release"))["cohorts"][0]["failure_rate"]["value"] == 0.75
            trend = (await ask("get_group", group=group["group"]))["trend"]
            assert sum(point["failed"] for point in trend) == 30
            assert "1.1" in [alert.get("release") for alert in (await ask("list_alerts"))["alerts"]]
            runs = (await ask("find_runs", group=group["group"], release="1.1", limit=3))["runs"]
            assert [run["trace_id"] for run in runs] == group["trace_ids"] == recorded[1][29:26:-1]
            [run] = (await ask("show_run", trace_id=runs[0]["trace_id"]))["runs"]
            [cause] = [step for step in run["steps"] if step["span_id"] == run["root_cause"]]
            assert cause["name"] == "search_catalog"

    before = (data / "history.sqlite").read_bytes()
    asyncio.run(scenario())
    assert (data / "history.sqlite").read_bytes() == before


def test_what_broke_stays_small_and_leads_to_every_group(tmp_path):
    with Observer(data_dir=tmp_path) as observer:
        for number in range(300):
            chain = CHAIN[0], (StepType.EXEC, f"tool_{number % 30}")
            observer.observe(evaluation(chain=chain, fails_at=1, release=f"{number:040x}"))

    async def pages(offset=0):
        async with Client(mcp_server(ContentQueries(tmp_path, MeasureSettings()))) as client:
            while offset is not None:
                result = await client.call_tool("what_broke", {"limit": 500, "offset": offset})
                assert len(result.model_dump_json()) < 40_000
                groups.extend(result.structured_content["groups"])
                offset = result.structured_content.get("next_offset")

    groups = []
    asyncio.run(pages())
    assert len({group["group"] for group in groups}) == len(groups) == 30
    assert all(any(release["failed"] for release in group["releases"]) for group in groups)


def test_mistakes_are_explained_to_the_assistant(recorded, tmp_path):
    async def error(folder, tool, **arguments):
        async with Client(mcp_server(ContentQueries(folder, MeasureSettings()))) as client:
            result = await client.call_tool(tool, arguments)
        assert result.is_error
        return result.content[0].text

    data = recorded[0]
    assert "no history in" in asyncio.run(error(tmp_path, "what_broke"))
    assert "since takes an age" in asyncio.run(error(data, "what_broke", since="last week"))
    assert "500" in asyncio.run(error(data, "find_runs", limit=501))
    assert "no run of trace" in asyncio.run(error(data, "show_run", trace_id="0" * 32))
    assert "mute" in asyncio.run(error(data, "mute", group="g00000000000"))


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    result = command("mcp")
    assert result.exit_code == 2
    assert "pip install '.[mcp]'" in result.output

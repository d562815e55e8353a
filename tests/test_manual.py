"""The manual's links lead somewhere, its settings load, and it names every command and option."""

import re
from pathlib import Path

import pytest
from typer.main import get_command

from otel_paef.cli.main import app
from otel_paef.config.loading import load_settings

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SOURCE_FOLDERS = ("otel_paef", "benchmarks", "collector-config", "examples")
SOURCE_SUFFIXES = {".py", ".yaml", ".yml", ".js", ".html"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def broken_links(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))
    return [link for link in links if not leads_somewhere(link, page)]


@each_page
def test_every_link_leads_somewhere(page):
    assert broken_links(page) == []


def test_a_missing_page_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# FM-1: `it`\n[a](#fm-1-it) [b](page.md#other) [c](gone.md) [d](https://example.com)")

    assert broken_links(page) == ["page.md#other", "gone.md"]


def test_the_pages_that_the_source_names_exist():
    files = (path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*"))
    named = {
        link
        for path in files
        if path.suffix in SOURCE_SUFFIXES and "node_modules" not in path.parts
        for link in re.findall(r"(?<![\w/])docs/[\w/-]+\.md(?:#[\w-]+)?", path.read_text(encoding="utf-8"))
    }

    assert named
    assert [link for link in named if not leads_somewhere(link, ROOT / "README.md")] == []


def test_the_examples_of_settings_load(tmp_path, monkeypatch):
    for variable in ("PHOENIX_API_KEY", "LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY"):
        monkeypatch.setenv(variable, "key")
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    examples = re.findall(r"```yaml\n((?:serve|evaluation|judge):.*?)```", manual, re.DOTALL)
    path = tmp_path / "paef.yaml"

    assert examples
    for example in examples:
        path.write_text(example, encoding="utf-8")
        assert load_settings(path) != load_settings(None), example


def test_every_command_and_option_is_named():
    pages = ("cli.md", "gate.md", "replay.md")
    commands, gate, replay = ((ROOT / "docs" / name).read_text(encoding="utf-8") for name in pages)

    for name, command in get_command(app).commands.items():
        assert re.search(rf"^\| `{name}\b", commands, re.MULTILINE)
        flags = [flag for option in command.params for flag in option.opts if flag.startswith("--")]
        assert [flag for flag in flags if flag not in commands + gate + replay] == []

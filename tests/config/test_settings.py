import pytest

from otel_paef.common.errors import InputError
from otel_paef.config.loading import load_settings
from otel_paef.model.vocabulary import StepType
from tests.support.configuration_page import PAGE, render

SECRET = "hunter2-hunter2-hunter2"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **flags):
        path = tmp_path / "paef.yaml"
        path.write_bytes(text.encode(encoding))
        return load_settings(path, **flags)

    return load


def test_flags_outrank_variables_and_variables_the_file(load, monkeypatch):
    monkeypatch.setenv("PAEF_SERVE_SETTLE", "2")
    monkeypatch.setenv("PAEF_SERVE_MAX_AGE", "20")

    serve = load("serve: {settle: 1, max_age: 10, workers: 4}", serve={"settle": 3, "max_age": None}).serve

    assert (serve.settle, serve.max_age, serve.workers, serve.max_quiet) == (3, 20, 4, 300)


@pytest.mark.parametrize(
    "value", ["http://a:1,grpc://b:2", "http://a:1, grpc://b:2", '["http://a:1", "grpc://b:2"]']
)
def test_a_list_in_a_variable(monkeypatch, value):
    monkeypatch.setenv("PAEF_SERVE_EXPORT", value)

    assert load_settings().serve.export == ("http://a:1", "grpc://b:2")


def test_a_map_in_a_variable_joins_the_files(load, monkeypatch):
    monkeypatch.setenv("PAEF_EVALUATION_THRESHOLDS", "{EXEC: 4}")

    thresholds = load("evaluation: {thresholds: {PLAN: 2}}").evaluation.thresholds

    assert thresholds == {StepType.EXEC: 4, StepType.PLAN: 2}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_editors_save_it(load, encoding):
    assert load("# café\r\n\r\njudge:\r\nserve:\r\n  export:\r\n  settle: 1\r\n", encoding).serve.settle == 1


def test_an_empty_file_gives_the_defaults(load):
    assert load("") == load_settings()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("serve: {setle: 1}", r"unknown setting serve.setle \(did you mean serve.settle\?\)"),
        ("webhooks: {url: x}", r"did you mean webhooks.urls\?"),
        ("judge: {settle: 1}", r"did you mean serve.settle\?"),
        ("settle: 1", r"did you mean serve.settle\?"),
        ("serve: {settle: soon}", "serve.settle: Input should be a valid number"),
        ("serve: {settle: -1}", "settle must be"),
        ("serve: {export: 'http://a:1'}", "serve.export: Input should be a list"),
        ("serve: 3", "serve: expected `name: value` lines"),
        ("serve: {settle: 1}\nserve: {workers: 2}", "line 2: .*serve is set twice"),
        ("serve:\n\tsettle: 1", "line 2: not valid YAML"),
        ("- serve", "expected sections"),
        ("hash_key: short", "hash_key: .*at least 16"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_a_misspelt_variable_is_named(monkeypatch):
    monkeypatch.setenv("PAEF_SERVE_SETLE", "1")

    with pytest.raises(InputError, match="PAEF_SERVE_SETLE"):
        load_settings()


@pytest.mark.parametrize(
    "text",
    [
        f"judge: {{api_key: {SECRET}, model: m}}",
        f"judge: {{api_key: [{SECRET}]}}",
        f'judge:\n  api_key: "{SECRET}',
        f"judge:\n  api_key: *{SECRET}",
        f"judge:\n  api_key: !{SECRET}",
        f"judge: {{api_key:{SECRET}}}",
        f"serve: {{backends: {{a: {{url: 'http://a', headers: {{Bearer {SECRET}}}}}}}}}",
    ],
)
def test_errors_keep_secrets(load, text):
    with pytest.raises(InputError) as raised:
        load(text)

    assert "hunter2" not in str(raised.value)


def test_the_hash_key_is_stable_and_never_shown(load):
    settings = load(f"hash_key: {SECRET}")

    assert settings.key() == load(f"hash_key: {SECRET}").key() != load(f"hash_key: {SECRET}3").key()
    assert SECRET not in repr(settings)
    assert load("").key() is None


def test_the_configuration_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == render(), "run: python -m tests.support.configuration_page"

"""Export URLs and the OTEL_EXPORTER_OTLP_* variables. Nothing here opens a connection."""

import pytest

from otel_paef.common.errors import InputError
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.export.backends import PREFIX, find_backends

OURS = [("127.0.0.1", 4318), ("127.0.0.1", 4317)]


def find(*urls, ours=OURS, **variables):
    return find_backends(urls, {PREFIX + name: value for name, value in variables.items()}, ours)


def endpoint(*urls, signal=Signal.TRACES, **variables):
    return find(*urls, **variables)[0].endpoints[signal]


@pytest.mark.parametrize(
    "url", ["https://b.test/otel", " https://b.test/otel/ ", "https://b.test/otel/v1/traces"]
)
def test_a_base_url_gets_each_signals_path(url):
    assert endpoint(url).path == "/otel/v1/traces"
    assert endpoint(url, signal=Signal.LOGS).path == "/otel/v1/logs"
    assert endpoint(url).port == 443


def test_credentials_in_a_url_are_used_and_never_shown():
    (backend,) = find("https://me:hunter%402@b.test/hunter?key=hunter")
    assert backend.endpoints[Signal.TRACES].headers == {"authorization": "Basic bWU6aHVudGVyQDI="}
    assert backend.endpoints[Signal.TRACES].path == "/hunter/v1/traces?key=hunter"
    assert backend.name == "https://b.test:443"
    assert "hunter" not in repr(backend)


def test_two_backends_on_one_host_have_two_names_and_a_repeated_url_is_one_backend():
    assert len({b.name for b in find("http://b.test/one", "http://b.test/two", "http://b.test/two/")}) == 2


def test_headers_are_percent_decoded_and_a_signals_own_form_wins():
    variables = {"HEADERS": "Authorization=Basic%20eA==, x-team = a%2Cb,", "LOGS_HEADERS": "x=1"}
    assert endpoint("http://b.test", **variables).headers == {"authorization": "Basic eA==", "x-team": "a,b"}
    assert endpoint("http://b.test", signal=Signal.LOGS, **variables).headers == {"x": "1"}


def test_one_backends_headers_never_reach_another():
    backends = find(
        "http://a.test", "http://b.test", "http://c.test", HEADERS="k=a", HEADERS_3="k=c", TIMEOUT="500"
    )
    assert [b.endpoints[Signal.TRACES].headers for b in backends] == [{"k": "a"}, {}, {"k": "c"}]
    assert {b.endpoints[Signal.TRACES].timeout for b in backends} == {0.5}


def test_the_endpoint_variable_names_a_backend_when_no_flag_does():
    assert find() == []
    assert endpoint(ENDPOINT="http://b.test:9/x").path == "/x/v1/traces"
    assert endpoint(ENDPOINT="http://b.test:9", TRACES_ENDPOINT="http://c.test:9/in").path == "/in"
    assert endpoint("http://flag.test", ENDPOINT="http://b.test:9").host == "flag.test"


@pytest.mark.parametrize(
    ("url", "insecure", "scheme"),
    [
        ("http://b.test:9", "", "grpc"),
        ("https://b.test:9", "true", "grpcs"),
        ("b.test:9", "", "grpcs"),
        ("b.test:9", "true", "grpc"),
    ],
)
def test_grpc_by_variables(url, insecure, scheme):
    assert endpoint(ENDPOINT=url, PROTOCOL="grpc", INSECURE=insecure).scheme == scheme


def test_an_endpoint_variable_meant_for_the_application_is_not_followed(caplog):
    assert find(ENDPOINT="http://localhost:4318") == []
    assert "points at this sidecar" in caplog.text


@pytest.mark.parametrize(
    ("url", "listening"),
    [
        ("http://localhost:4318", "127.0.0.1"),
        ("grpc://127.0.0.1:4318", "localhost"),
        ("http://0.0.0.0:4318", "127.0.0.1"),
        ("http://127.0.0.1:4318/v1/traces", "0.0.0.0"),
        ("http://[::ffff:127.0.0.1]:4318", "127.0.0.1"),
    ],
)
def test_an_export_to_ourselves_is_refused(url, listening):
    with pytest.raises(InputError, match="points at this sidecar"):
        find(url, ours=[(listening, 4318)])
    assert find(url, ours=[(listening, 4319)])


def test_the_same_port_on_another_machine_is_a_backend():
    assert find("http://192.0.2.1:4318", ours=[("0.0.0.0", 4318)])


@pytest.mark.parametrize(
    ("url", "variables", "cause"),
    [
        ("me:hunter@b.test:4318", {}, "must be http://"),
        ("http://me:hunter@b.test:port", {}, "must be http://"),
        ("http://b.test", {"HEADERS": "a=1,Bearer hunter"}, "entry 2 of"),
        ("http://b.test", {"HEADERS": "a=hunter%0D%0Ax: y"}, "entry 1 of"),
        ("http://b.test", {"TIMEOUT": "10"}, "milliseconds"),
        ("http://b.test", {"COMPRESSION": "snappy"}, "none, gzip"),
        ("https://b.test", {"CLIENT_KEY": "key.pem"}, "together"),
    ],
)
def test_bad_settings_are_named_without_their_values(url, variables, cause):
    with pytest.raises(InputError, match=cause) as error:
        find(url, **variables)
    assert "hunter" not in str(error.value)

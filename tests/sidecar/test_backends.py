"""Export URLs and the OTEL_EXPORTER_OTLP_* variables. Nothing here opens a connection."""

import pytest

from otel_paef.common.errors import InputError
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.export.backends import find_backends
from otel_paef.sidecar.export.endpoints import PREFIX
from otel_paef.sidecar.settings import BackendSettings, ServeSettings

OURS = [("127.0.0.1", 4318), ("127.0.0.1", 4317)]


def find(*urls, ours=OURS, **variables):
    return find_backends(
        ServeSettings(export=urls), {PREFIX + name: value for name, value in variables.items()}, ours
    )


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
    ],
)
def test_bad_settings_are_named_without_their_values(url, variables, cause):
    with pytest.raises(InputError, match=cause) as error:
        find(url, **variables)
    assert "hunter" not in str(error.value)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *(("TIMEOUT", value) for value in ("10", "0", "-1", "2.5", "10s", "nan")),
        *(("COMPRESSION", value) for value in ("deflate", "zstd")),
        ("PROTOCOL", "http"),
        ("CLIENT_KEY", "key.pem"),
    ],
)
def test_a_value_meant_for_another_program_is_passed_over_with_one_warning(caplog, option, value):
    assert find("http://a.test", "http://b.test", **{option: value}) == find("http://a.test", "http://b.test")
    assert caplog.text.count(PREFIX + option) == 1


def destinations(*urls, **variables):
    """For each backend, the host, path and key of its traces and of its logs."""
    return [
        [
            (e.host + e.path, e.headers.get("k"))
            for signal in (Signal.TRACES, Signal.LOGS)
            if (e := backend.endpoints.get(signal))
        ]
        for backend in find(*urls, **variables)
    ]


def test_a_signals_own_headers_go_where_its_own_endpoint_points():
    logs = {"LOGS_ENDPOINT": "http://b.test/in", "LOGS_HEADERS": "k=b", "HEADERS": "k=a"}
    assert destinations("http://a.test", **logs) == [[("a.test/v1/traces", "a"), ("b.test/in", "b")]]
    assert destinations("http://a.test", "http://b.test", **logs) == [
        [("a.test/v1/traces", "a"), ("a.test/v1/logs", "a")],
        [("b.test/v1/traces", None), ("b.test/v1/logs", "b")],
    ]
    traces = {"TRACES_ENDPOINT": "http://b.test/in", "TRACES_HEADERS": "k=b"}
    assert destinations("http://a.test", **traces) == [[("a.test/v1/traces", None), ("a.test/v1/logs", None)]]


def test_logs_get_no_made_up_path_under_a_traces_endpoint():
    assert destinations(TRACES_ENDPOINT="http://b.test/in") == [[("b.test/in", None)]]
    assert destinations(TRACES_ENDPOINT="http://b.test/v1/traces")[0][1] == ("b.test/v1/logs", None)


@pytest.mark.parametrize(
    ("urls", "variables"),
    [
        (["http://a.test"], {"ENDPOINT": "http://b.test"}),
        (["http://a.test"], {"ENDPOINT": "b.test:4317"}),
        (["http://a.test"], {"LOGS_ENDPOINT": "http://b.test/in"}),
        (["http://a.test", "http://b.test"], {"ENDPOINT": "http://b.test"}),
        ([], {"ENDPOINT": "http://a.test", "METRICS_ENDPOINT": "http://b.test/in"}),
    ],
)
def test_headers_that_could_be_for_either_of_two_hosts_are_refused(urls, variables):
    assert find(*urls, **variables)
    with pytest.raises(InputError, match=f"{PREFIX}HEADERS (may be meant|would go to both)"):
        find(*urls, HEADERS="k=hunter", **variables)


@pytest.mark.parametrize("stated", ["http://a.test/otel", "http://localhost:4318"])
def test_an_endpoint_variable_for_the_same_host_or_for_the_sidecar_leaves_no_doubt(stated):
    assert endpoint("http://a.test", ENDPOINT=stated, HEADERS="k=a").headers == {"k": "a"}


def test_the_token_with_which_an_application_reaches_the_sidecar_goes_no_further():
    shared = {f"{PREFIX}ENDPOINT": "http://localhost:4318", f"{PREFIX}HEADERS": "authorization=Bearer%20ours"}
    for token, headers in (("ours", {}), ("other", {"authorization": "Bearer ours"})):
        (backend,) = find_backends(ServeSettings(export=("http://a.test",), token=token), shared, OURS)
        assert [endpoint.headers for endpoint in backend.endpoints.values()] == [headers] * 3


def test_a_named_backend_takes_its_own_headers_and_none_of_the_standard_variables():
    described = BackendSettings("https://b.test", {"Authorization": "Bearer ${KEY}"}, compression="gzip")
    settings = ServeSettings(backends={"main": described})
    environ = {"KEY": "hunter\n", f"{PREFIX}HEADERS": "k=a", f"{PREFIX}ENDPOINT": "http://a.test"}
    (backend,) = find_backends(settings, environ, OURS)
    assert (backend.name, backend.endpoints[Signal.LOGS].gzip) == ("main", True)
    assert backend.endpoints[Signal.LOGS].headers == {"authorization": "Bearer hunter"}
    assert "hunter" not in repr(backend)
    with pytest.raises(InputError, match="backend main needs the variable KEY"):
        find_backends(settings, {}, OURS)
    with pytest.raises(InputError, match="also given by --export"):
        find_backends(
            ServeSettings(export=("https://b.test/",), backends={"main": described}), {"KEY": "k"}, OURS
        )

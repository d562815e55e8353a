import pytest

from otel_paef.common.errors import InputError
from otel_paef.config.loading import load_settings

INJECTED = {
    "SERVICE_HOST": "10.0.0.11",
    "SERVICE_PORT": "4317",
    "SERVICE_PORT_OTLP_GRPC": "4317",
    "PORT": "tcp://10.0.0.11:4317",
    "PORT_4317_TCP": "tcp://10.0.0.11:4317",
    "PORT_4317_TCP_PROTO": "tcp",
    "PORT_4317_TCP_PORT": "4317",
    "PORT_4317_TCP_ADDR": "10.0.0.11",
    "PORT_53_UDP": "udp://10.0.0.11:53",
}


@pytest.mark.parametrize("service", ["PAEF", "PAEF_SERVE", "PAEF_SERVE_GRPC", "PAEF_JUDGE", "PAEF_HASH_KEY"])
def test_a_services_variables_are_no_settings(monkeypatch, service):
    monkeypatch.setenv("PAEF_SERVE_SETTLE", "2")
    expected = load_settings()
    for name, value in INJECTED.items():
        monkeypatch.setenv(f"{service}_{name}", value)
    assert load_settings() == expected
    assert expected.serve.settle == 2


@pytest.mark.parametrize("name", ["PAEF_SERVE_PORT", "PAEF_SERVE_HOST", "PAEF_SERVE_SETLE"])
def test_a_mistaken_name_is_still_reported(monkeypatch, name):
    monkeypatch.setenv(name, "4318")
    with pytest.raises(InputError, match=f"unknown setting .* from {name}"):
        load_settings()

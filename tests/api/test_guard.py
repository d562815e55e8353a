"""Who may use the API of a running sidecar."""

import pytest
from aiohttp.test_utils import make_mocked_request

from otel_paef.api.answers import ApiError
from otel_paef.api.guard import AccessGuard
from otel_paef.api.settings import ApiSettings
from tests.store.traffic import spans
from tests.support.sidecar import embedded

TOKEN = "a-token-for-readers"


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory):
    with embedded(tmp_path_factory.mktemp("guard"), cors_origins=("*",)) as running:
        yield running


def status(sidecar, headers=None, method="GET", path="/api/v1/totals"):
    response = sidecar.request(method, path, headers=headers)
    assert "Access-Control-Allow-Origin" not in response.headers
    return response.status


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Host": "localhost:4318", "Origin": "http://localhost:4318", "Sec-Fetch-Site": "same-origin"},
        {"Host": "[::1]:4318"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_programs_and_pages_of_its_own_are_answered(sidecar, headers):
    assert status(sidecar, headers) == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.rebound.example", "Origin": "http://127.0.0.1.rebound.example"},
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Host": "localhost:4318", "Origin": "http://localhost:3000"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"},
        {"X-Forwarded-For": "192.0.2.1"},
    ],
)
def test_other_sites_names_and_proxies_are_refused(sidecar, headers):
    assert status(sidecar, headers) == 403
    assert status(sidecar, headers, "PUT", "/api/v1/groups/g00000000000/mute") == 403


def test_origins_that_may_send_spans_may_not_read(sidecar):
    preflight = {"Origin": "https://other.example", "Access-Control-Request-Method": "PUT"}
    assert status(sidecar, preflight, "OPTIONS") == 403


def test_the_senders_token_does_not_open_it(tmp_path):
    with embedded(tmp_path, token="for-senders") as sidecar:
        assert status(sidecar) == status(sidecar, {"Authorization": "Bearer for-senders"}) == 403


def test_its_own_token_opens_it_under_any_name_and_sends_no_spans(tmp_path):
    reader = {"Authorization": f"Bearer {TOKEN}"}
    with embedded(tmp_path, token="for-senders", sections={"api": ApiSettings(TOKEN)}) as sidecar:
        assert status(sidecar) == status(sidecar, {"Authorization": "Bearer for-senders"}) == 401
        assert status(sidecar, reader | {"Host": "paef.example"}) == 200
        assert status(sidecar, reader | {"Origin": "https://other.example"}) == 403
        assert sidecar.post(spans(1)[0], headers=reader).status == 401
        assert sidecar.request("POST", "/api/../v1/traces", spans(1)[0]).status == 401


def test_beyond_loopback_it_is_off_without_a_token():
    request = make_mocked_request("GET", "/api/v1/totals", {"Host": "localhost"})
    with pytest.raises(ApiError, match=r"set api\.token"):
        AccessGuard(None, local=False).check(request)

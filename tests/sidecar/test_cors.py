import pytest

from otel_paef.sidecar.settings import ServeSettings
from tests.support.sidecar import embedded

APP = "https://app.example.com"
ALLOW = "Access-Control-Allow-Origin"


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory):
    origins = ("https://*.example.com", "http://LOCALHOST:3000/")
    with embedded(tmp_path_factory.mktemp("data"), cors_origins=origins, token="key") as sidecar:
        yield sidecar


def preflight(sidecar, origin, path="/v1/traces"):
    asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    return sidecar.request("OPTIONS", path, headers={"Origin": origin, **asked})


@pytest.mark.parametrize("origin", [APP, "http://localhost:3000"])
@pytest.mark.parametrize("path", ["/v1/traces", "/v1/outcomes"])
def test_an_allowed_origin_passes_its_preflight_without_the_token(sidecar, origin, path):
    response = preflight(sidecar, origin, path)
    assert (response.status, response.headers[ALLOW]) == (204, origin)
    assert response.headers["Access-Control-Allow-Headers"] == "authorization"


@pytest.mark.parametrize(
    "origin", [f"{APP}.test", "https://app-example.com", "http://localhost:30000", "null"]
)
def test_another_origin_does_not(sidecar, origin):
    response = preflight(sidecar, origin)
    assert (response.status, ALLOW in response.headers) == (403, False)


@pytest.mark.parametrize(("token", "status"), [("key", 200), ("wrong", 401)])
def test_a_page_can_read_the_answer_and_still_needs_the_token(sidecar, token, status):
    response = sidecar.post(b"", headers={"Origin": APP, "Authorization": f"Bearer {token}"})
    assert (response.status, response.headers[ALLOW]) == (status, APP)


def test_no_page_can_read_the_metrics(sidecar):
    assert ALLOW not in sidecar.request("GET", "/metrics", headers={"Origin": APP}).headers


def test_no_origin_is_allowed_by_default(tmp_path):
    with embedded(tmp_path) as sidecar:
        assert preflight(sidecar, APP).status == 403


@pytest.mark.parametrize("origin", ["app.example.com", f"{APP}/chat"])
def test_what_is_no_origin_is_refused(origin):
    with pytest.raises(ValueError, match="cors_origins"):
        ServeSettings(cors_origins=(origin,))

import json
import ssl
import stat
from contextlib import suppress

import grpc
import pytest
import trustme
import urllib3

from otel_paef.common.compression import zstd
from otel_paef.common.errors import InputError
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.protocol import PROTOBUF, SERVICES
from tests.sidecar.traffic import agent_run, ids, logs, request, span
from tests.support.sidecar import Serve, embedded
from tests.support.sink import Answer, Sink, attributes_of, eventually

SECRET = "zq81XKwv5TT9secret"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """One certificate and key, good for a server on loopback and for a client, and their authority."""
    folder = tmp_path_factory.mktemp("pki")
    authority = trustme.CA()
    leaf = authority.issue_cert("127.0.0.1")
    files = folder / "certificate.pem", folder / "key.pem", folder / "ca.pem"
    for blob, path in zip(
        (leaf.cert_chain_pems[0], leaf.private_key_pem, authority.cert_pem), files, strict=True
    ):
        blob.write_to_path(path)
    return files


@pytest.mark.parametrize("mutual", [False, True])
def test_tls_on_the_receivers(tmp_path, sink, pki, mutual):
    certificate, key, authority = pki
    settings = {
        "tls_certificate": certificate,
        "tls_key": key,
        "tls_client_ca": authority if mutual else None,
    }
    with embedded(tmp_path, sink.http_url, **settings) as sidecar:

        def over_http(trace, identified):
            context = ssl.create_default_context(cafile=authority)
            if identified:
                context.load_cert_chain(certificate, key)
            with urllib3.PoolManager(ssl_context=context, retries=False) as pool:
                assert pool.request("GET", f"{sidecar.http_url}/readyz").status == 200
                url, headers = f"{sidecar.http_url}/v1/traces", {"Content-Type": PROTOBUF}
                return pool.request("POST", url, body=request(span(trace)), headers=headers).status == 200

        def over_grpc(trace, identified):
            identity = (key.read_bytes(), certificate.read_bytes()) if identified else ()
            credentials = grpc.ssl_channel_credentials(authority.read_bytes(), *identity)
            with grpc.secure_channel(sidecar.grpc_address, credentials) as channel:
                export = channel.unary_unary(f"/{SERVICES[Signal.TRACES].name}/Export")
                return export.future(request(span(trace)), timeout=60).exception() is None

        assert over_http(1, identified=True) and over_grpc(2, identified=True)
        assert over_http(3, identified=False) is over_grpc(4, identified=False) is not mutual
        with pytest.raises(grpc.RpcError):
            sidecar.call(request(span(5)))
        sidecar.flush()
    assert len(sink.spans) == (2 if mutual else 4)


def test_mutual_tls_to_backends_and_no_export_to_one_that_is_not_trusted(tmp_path, pki, monkeypatch):
    with Sink(tls=pki) as sink:
        with embedded(tmp_path, sink.http_url, sink.grpc_url, settle=0) as sidecar:
            sidecar.send(request(span(1)))
            eventually(lambda: sidecar.metrics()("paef_backend_up") == 0)
        assert sink.attempts == []
        for name, path in zip(("CLIENT_CERTIFICATE", "CLIENT_KEY", "CERTIFICATE"), pki, strict=True):
            monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", str(path))
        with embedded(tmp_path, sink.http_url, sink.grpc_url) as sidecar:
            sidecar.flush()
        assert ids(sink.spans) == [(1, 1), (1, 1)]


def test_a_key_that_cannot_be_loaded_is_refused_at_start(tmp_path, pki):
    with (
        pytest.raises(InputError, match=r"cannot load .*ca\.pem"),
        embedded(tmp_path, tls_certificate=pki[0], tls_key=pki[2]),
    ):
        pass


def test_the_token_guards_both_receivers_and_the_outcome_service(tmp_path):
    outcomes = json.dumps({"outcomes": [{"trace_id": "ab" * 16, "correctness": 1}]})
    with embedded(tmp_path, token=SECRET) as sidecar, grpc.insecure_channel(sidecar.grpc_address) as channel:
        for authorization in (f"Bearer {SECRET}", f"Bearer {SECRET}x", SECRET, "Bearer ", ""):
            right = authorization == f"Bearer {SECRET}"
            headers = {"authorization": authorization} if authorization else {}
            assert sidecar.post(request(span(1)), headers=headers).status == (200 if right else 401)
            response = sidecar.request(
                "POST", "/v1/outcomes", outcomes, {"Content-Type": "application/json", **headers}
            )
            assert response.status == (200 if right else 401)
            for method in (f"/{SERVICES[Signal.LOGS].name}/Export", "/otel_paef.v1.OutcomeService/Report"):
                call = channel.unary_unary(method).future(b"", timeout=60, metadata=tuple(headers.items()))
                assert call.code() is (grpc.StatusCode.OK if right else grpc.StatusCode.UNAUTHENTICATED)
        assert sidecar.request("GET", "/readyz").status == 200
        assert sidecar.metrics()("paef_spans_accepted_total") == 1


def test_a_folder_that_everyone_shares_is_refused_and_keeps_its_mode(tmp_path):
    tmp_path.chmod(0o1777)
    with pytest.raises(InputError, match="shared by all users"), embedded(tmp_path):
        pass
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o1777


def readable(folder):
    """Every byte of every file, and whatever can be decompressed from anywhere in them."""
    found = b""
    for path in folder.rglob("*"):
        content = path.read_bytes()
        found += content
        for rest in content.split(ZSTD_MAGIC)[1:]:
            with suppress(zstd.ZstdError):
                found += zstd.ZstdDecompressor().decompress(ZSTD_MAGIC + rest)
    return found


def test_a_planted_secret_is_found_nowhere_but_in_the_spans_own_fields(tmp_path, sink):
    tmp_path.chmod(0o755)
    sink.script = lambda _: Answer(500, SECRET.encode())
    url = sink.http_url.replace("//", f"//me:{SECRET}@") + f"/{SECRET}?key={SECRET}"
    env = {"OTEL_EXPORTER_OTLP_HEADERS": f"x-api-key={SECRET}", "PAEF_SERVE_TOKEN": SECRET}
    authorized = {"Authorization": f"Bearer {SECRET}"}
    runs = [agent_run(1, order=SECRET), agent_run(2, fails=True, order=SECRET), agent_run(3)]
    for step in runs[2]:
        # The keys of arguments and results can be content too.
        step.ParseFromString(step.SerializeToString().replace(b"order_id", SECRET[:8].encode()))
    with Serve(tmp_path, "--export", url, "--settle", 0, env=env) as serve:
        assert serve.post(request(*runs[0], *runs[1], *runs[2]), headers=authorized).status == 200
        assert serve.post(logs(SECRET), Signal.LOGS, authorized).status == 200
        assert serve.post(SECRET, headers={**authorized, "Content-Type": "application/json"}).status == 400
        eventually(lambda: "HTTP 500" in serve.output and any(attempt.spans for attempt in sink.attempts))
        assert SECRET.encode() in readable(tmp_path)
        sink.script = None
        sink.wait_for_spans(12)
        eventually(lambda: sink.requests(Signal.LOGS))
        eventually(lambda: SECRET[:8].encode() not in readable(tmp_path), timeout=20)
        metrics = serve.metrics().text
        assert [path for path in (tmp_path, *tmp_path.rglob("*")) if path.stat().st_mode & 0o077] == []
        assert serve.stop() == 0
    annotations = [
        value for s in sink.spans for key, value in attributes_of(s).items() if key.startswith("paef.")
    ]
    assert "root_cause" in annotations
    assert sink.accepted[0].headers["x-api-key"] == SECRET
    assert SECRET[:8] not in f"{annotations}{metrics}{serve.output}"
    assert SECRET[:8].encode() not in readable(tmp_path)

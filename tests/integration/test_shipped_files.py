"""The files that users copy, checked by the programs that read them and against our own settings."""

import os
import re

import pytest
import yaml

from otel_paef.config.loading import load_settings
from tests.integration import peers
from tests.integration.programs import ROOT, SHIPPED, read_yaml, run

OVERLAYS = sorted(path.name for path in SHIPPED.glob("*.yaml") if path.name != "collector.yaml")
COMPOSE_FILES = sorted(SHIPPED.glob("compose/*.yaml"))
PODS = [
    document["spec"]["template"]["spec"]
    for path in sorted(SHIPPED.glob("kubernetes/*.yaml"))
    for document in yaml.safe_load_all(path.read_text(encoding="utf-8"))
    if "template" in document["spec"]
]


def containers(name):
    return [
        (pod, container)
        for pod in PODS
        for container in pod["containers"] + pod.get("initContainers", [])
        if container["name"] == name
    ]


def environment(container):
    return {entry["name"]: entry.get("value") or secret(entry) for entry in container["env"]}


def secret(entry):
    """The value that the manual's command puts into the Secret."""
    manual = (ROOT / "docs/deployment.md").read_text(encoding="utf-8")
    return re.search(f'--from-literal={entry["valueFrom"]["secretKeyRef"]["key"]}="(.+?)"', manual)[1]


@pytest.mark.parametrize("overlays", [[], *([name] for name in OVERLAYS), OVERLAYS], ids=str)
def test_the_collector_accepts_its_files(otelcol, overlays, tmp_path):
    [(_, container)] = containers("collector")
    env = environment(container) | {"AGENT_SERVICES": "shop|tools", "QUEUE_DIR": str(tmp_path)}
    files = [f"--config={name}" for name in ("collector.yaml", *overlays)]
    assert run(otelcol, "validate", *files, cwd=SHIPPED, env=env) == ""


def test_the_collectors_image_is_the_release_that_is_tested():
    texts = [path.read_text(encoding="utf-8") for path in SHIPPED.rglob("*.yaml")]
    releases = set(re.findall(r"opentelemetry-collector-contrib:(\S+)", " ".join(texts)))
    assert releases == {peers.GO_PROGRAMS["otelcol"].partition("@v")[2]}


@pytest.mark.parametrize("path", COMPOSE_FILES, ids=lambda path: path.name)
def test_compose_mounts_what_exists_and_publishes_only_on_loopback(path):
    compose = read_yaml(path)
    [build] = {service["build"] for service in compose["services"].values() if "build" in service}
    assert (path.parent / build / "Dockerfile").exists()
    for service in compose["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        for source in (volume.partition(":")[0] for volume in service.get("volumes", ())):
            assert source in compose["volumes"] or (source[0] == "." and (path.parent / source).exists())


@pytest.mark.parametrize(("pod", "container"), containers("otel-paef"))
def test_kubernetes_settings_are_real_and_leave_time_to_stop(pod, container, monkeypatch):
    monkeypatch.setattr(os, "environ", environment(container))
    settings = load_settings()
    for name in environment(container).keys() - {"PAEF_HASH_KEY", "PAEF_HISTORY_URL"}:
        assert hasattr(settings.serve, name.removeprefix("PAEF_SERVE_").lower())
    assert pod["terminationGracePeriodSeconds"] >= 2 * settings.serve.stop_timeout

    [data] = [mount["name"] for mount in container["volumeMounts"] if mount["mountPath"] == "/data"]
    goes_with_the_pod = any(volume["name"] == data and "emptyDir" in volume for volume in pod["volumes"])
    assert settings.serve.drain_on_stop == goes_with_the_pod


def test_the_github_actions_example_is_a_valid_workflow(actionlint):
    assert run(actionlint, ROOT / "examples/ci/github-actions.yml") == ""

import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from ruamel.yaml import YAML

DEPLOY_DIRECTORY = Path(__file__).parents[2] / "deploy"
*_, RAY_CLUSTER = YAML(typ="safe").load_all(DEPLOY_DIRECTORY / "kuberay.yaml")


def test_every_secret_is_required_random_and_never_overwritten(tmp_path):
    command, env_file = (
        [sys.executable, shutil.copy(DEPLOY_DIRECTORY / "make_env.py", tmp_path)],
        tmp_path / ".env",
    )
    subprocess.run(command, check=True)
    text = env_file.read_text()
    secrets = dict(line.split("=") for line in text.splitlines())
    assert set(re.findall(r"\$\{(\w+):\?", (DEPLOY_DIRECTORY / "compose.yaml").read_text())) == set(secrets)
    assert len(set(secrets.values())) == len(secrets) and env_file.stat().st_mode & 0o077 == 0
    assert subprocess.run(command).returncode == 1 and env_file.read_text() == text


def test_ports_are_published_on_loopback_only():
    services = YAML(typ="safe").load(DEPLOY_DIRECTORY / "compose.yaml")["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)


def test_kuberay_declares_the_installed_ray_version():
    assert RAY_CLUSTER["spec"]["rayVersion"] == version("ray")


def test_ray_autoscaler_accepts_the_kuberay_replica_ranges(monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # read once, when Ray is imported
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    specification = RAY_CLUSTER["spec"]
    assert specification["enableInTreeAutoscaling"]
    assert specification["headGroupSpec"]["template"]["spec"]["automountServiceAccountToken"]
    assert "RAY_AUTH_TOKEN" in [variable["name"] for variable in specification["autoscalerOptions"]["env"]]
    config = _derive_autoscaling_config_from_ray_cr(
        RAY_CLUSTER | {"metadata": {"name": "a", "namespace": "b"}}
    )
    for group, resource in (("cpu", "CPU"), ("gpu", "GPU")):
        node_type = config["available_node_types"][group]
        assert 1 <= node_type["min_workers"] < node_type["max_workers"] and node_type["resources"][resource]

"""A RayJob's head as plain processes, under a uid that has no passwd entry."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from pipeline.executor.environment import BOOTSTRAP_FILE
from pipeline.submit import submit
from pipeline.version import ROOT
from tests.cluster.live.bed import FLAGS, running
from tests.cluster.test_large_data import STORE_BYTES
from tests.pipeline.harness import Workshop, wait_for

UID, GID = 54321, 54322


@pytest.fixture
def root():
    """Stands in for a container's. Other users cannot enter pytest's own folders."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        subprocess.run(["install", "-d", "-m", "1777", f"{folder}/tmp"], check=True)
        yield Path(folder)


def test_a_search_runs_as_the_volumes_owner(root, capsys, monkeypatch):
    shop = Workshop(root / "shared")
    os.chown(shop.path, UID, GID)
    monkeypatch.chdir(shop.path)
    own = ["--uid", UID, "--gid", GID, "--gpus", 0, "--mount", shop.path]
    flags = [*FLAGS, "--trials", 1, "--epochs", 1]
    submit(["kuberay", "--dry-run", *map(str, [*own, "--", *flags])])
    _, job = yaml.safe_load_all(capsys.readouterr().out)
    pod = job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]
    [head], security = pod["containers"], pod["securityContext"]

    variables = {each["name"]: each["value"] for each in head["env"]}
    variables |= {
        "HOME": f"{root}{variables['HOME']}",
        "TMPDIR": f"{root}/tmp",
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        "PYTHONPATH": str(ROOT),
        "PYTHONUNBUFFERED": "1",
        "RAY_AUTH_TOKEN": "token",
    }
    user = [f"--reuid={security['runAsUser']}", f"--regid={security['runAsGroup']}"]
    # It may read everything, as Python may lie in root's home. That lets it write nothing more.
    reads = [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
    bash = ["setpriv", *user, "--clear-groups", *reads, "bash", "-c"]
    in_pod = ["env", "-i", *(f"{name}={value}" for name, value in variables.items()), *bash]

    start = "python -m ray.scripts.scripts start --head --block --num-cpus=1 --num-gpus=0"
    start = f"{head['args'][0]} && exec {start} --object-store-memory={STORE_BYTES}"
    search = job["spec"]["entrypoint"].replace("/etc/vit-search/", "")
    with running([*in_pod, start], log := root / "head.log"):
        wait_for(lambda: "runtime started" in log.read_text())
        assert Path(variables["HOME"], BOOTSTRAP_FILE).exists()
        subprocess.run([*in_pod, search], check=True, timeout=180)
    assert [row["outcome"] for row in shop.audit()] == ["completed"]
    assert {(each.stat().st_uid, each.stat().st_gid) for each in shop.out.rglob("*")} == {
        (UID, GID)
    }

"""A real Slurm with two nodes, both on this machine."""

import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from tests.cluster.live.bed import FLAGS, Hold, running, submitter
from tests.pipeline.harness import wait_for

CONFIG = """
ClusterName=test
SlurmctldHost=testbed
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/controller.pid
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/%n.pid
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MessageTimeout=60
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
NodeName=n1 NodeHostname=testbed Port=7001 CPUs=4 RealMemory=16000
NodeName=n2 NodeHostname=testbed Port=7002 CPUs=4 RealMemory=16000
PartitionName=all Nodes=ALL Default=YES
"""


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def state(job):
    return ask("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job}")


def ended(job):
    return (now := state(job)) in ("COMPLETED", "FAILED", "TIMEOUT", "CANCELLED") and now


@pytest.fixture(scope="module", autouse=True)
def slurm():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        munged = ["munged", "--foreground", f"--socket={folder}/munge.socket", *files]
        stack.enter_context(running(munged, folder / "munge.log"))
        wait_for((folder / "munge.socket").exists)
        stack.enter_context(running(["slurmctld", "-D"], folder / "controller.log"))
        for node in ("n1", "n2"):
            stack.enter_context(running(["slurmd", "-D", "-N", node], folder / f"{node}.log"))
        wait_for(lambda: ask("sinfo", "--noheader", "--format=%D %T") == "2 idle")
        yield


@pytest.fixture
def sbatch(tmp_path):
    """Returns the job's id, and the folder that it runs in."""
    jobs = []

    def submit(name, nodes, *flags):
        hold = Hold(tmp_path)
        shop = submitter(tmp_path / name, **hold.environment)
        size = ["--nodes", nodes, "--gpus", 0, "--cpus", 1, "--memory", 4]
        output = shop.run("slurm", *size, "--", *FLAGS, "--epochs", 3, *flags, command="submit")
        jobs.append(output.split()[-1])
        return jobs[-1], shop

    yield submit
    ask("scancel", *jobs)
    for log in tmp_path.glob("*/vit-search-*.log"):
        print(log.read_text())


def raylets():
    return [each for each in psutil.process_iter(["name"]) if each.info["name"] == "raylet"]


def test_a_job_is_requeued_near_its_limit_beside_another_and_resumes(sbatch, tmp_path):
    hold = Hold(tmp_path)
    hold.begin()
    job, shop = sbatch("it's $(a) föl;der", 2, "--trials", 3)
    held = wait_for(lambda: hold.on("n1") and hold.on("n2") and hold.on("n1") | hold.on("n2"), 180)
    neighbour, other = sbatch("neighbour", 2, "--trials", 2)
    wait_for(lambda: len(hold.on("n1") | hold.on("n2")) == 4, 180)
    sockets = [word for each in raylets() for word in each.cmdline() if "--raylet_socket" in word]
    scratches = {Path(word.partition("=")[2]).parents[2] for word in sockets}
    assert len(scratches) == 4

    # With 90 to 150 seconds left, Slurm itself sends the warning at its next look.
    minutes, seconds = ask("squeue", "--noheader", "--format=%M", f"--jobs={job}").split(":")
    limit = int(minutes) + (int(seconds) + 150) // 60
    ask("scontrol", "update", f"JobId={job}", f"TimeLimit={limit}")
    wait_for(lambda: state(job) == "PENDING", 120)
    ask("scontrol", "update", f"JobId={job}", "TimeLimit=60")
    assert all((shop.out / "trials" / name / "checkpoint.safetensors").exists() for name in held)

    hold.end()
    assert wait_for(lambda: ended(neighbour), 180) == "COMPLETED"
    assert wait_for(lambda: ended(job), 180) == "COMPLETED"
    assert "Restarts=1" in ask("scontrol", "show", "job", job)
    assert (shop.path / f"vit-search-{job}.log").read_text().count("2 of 2 cores") == 2
    for each, count in [(shop, 3), (other, 2)]:
        assert [row["outcome"] in ("completed", "pruned") for row in each.audit()] == [True] * count
    wait_for(lambda: not raylets() and not any(path.exists() for path in scratches), 20)


def test_one_node_uses_only_the_cores_that_it_was_given(sbatch):
    job, shop = sbatch("alone", 1, "--trials", 1)
    assert wait_for(lambda: ended(job), 180) == "COMPLETED"
    assert "1 of 1 core," in (shop.path / f"vit-search-{job}.log").read_text()

"""The real server and client, with a small script in the place of Ray's worker."""

import json
import os
import re
import subprocess
import sys

import psutil
import pytest
import torch

from pipeline.executor import fork_client
from pipeline.executor.fork_server import fork_server
from pipeline.system.watchdog import guarded_scratch
from pipeline.version import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

WORKER = """
import json, os, random, sys
facts = {
    "pid": os.getpid(), "group": os.getpgid(0), "arguments": sys.argv[2:], "job": os.environ["JOB"],
    "has_torch": "torch" in sys.modules, "chance": random.random(),
    "oom_score_adj": int(open("/proc/self/oom_score_adj").read()),
}
with open(sys.argv[1], "w") as pipe:
    json.dump(facts, pipe)
with open(sys.argv[1] + "-end") as pipe:
    pipe.read()
"""


@pytest.fixture(scope="module")
def server():
    with (
        guarded_scratch() as (scratch, _),
        fork_server(scratch, {"PYTHONPATH": str(ROOT)}) as variables,
    ):
        yield variables


@pytest.fixture
def start(tmp_path):
    """Gives the client, what its worker says of itself, and a pipe that ends that worker."""
    (script := tmp_path / "worker.py").write_text(WORKER)
    clients = []

    def start(variables, job="1"):
        said, end = tmp_path / job, tmp_path / f"{job}-end"
        os.mkfifo(said), os.mkfifo(end)
        worker = ["-s", script, said, "--language=PYTHON", "-x y"]  # as under PYTHONNOUSERSITE
        command = ["choom", "-n", "777", "--", sys.executable, fork_client.__file__, *worker]
        clients.append(subprocess.Popen(command, env=os.environ | variables | {"JOB": job}))
        return clients[-1], json.loads(said.read_text()), end

    yield start
    for client in clients:
        client.kill()
        client.wait()


def test_each_fork_has_torch_and_its_own_arguments_variables_group_and_chance(server, start):
    (_, first, _), (_, second, _) = start(server, "1"), start(server, "2")
    for facts, job in ((first, "1"), (second, "2")):
        assert (facts["arguments"], facts["job"], facts["has_torch"]) == (["-x y"], job, True)
        assert (facts["group"], facts["oom_score_adj"]) == (facts["pid"], 777)
    assert first["chance"] != second["chance"]


def test_the_client_ends_with_its_fork(server, start):
    client, _, end = start(server)
    assert client.poll() is None
    end.write_text("")
    assert client.wait(10) == 0


def test_a_fork_ends_with_its_client(server, start):
    client, facts, _ = start(server)
    fork = psutil.Process(facts["pid"])
    client.kill()
    fork.wait(10)
    assert not fork.is_running()


def test_once_the_server_has_gone_the_client_becomes_the_worker(start):
    with guarded_scratch() as (scratch, _):
        with fork_server(scratch, {}) as variables:
            pass
        client, facts, _ = start(variables)
    assert (facts["pid"], facts["arguments"], facts["has_torch"]) == (client.pid, ["-x y"], False)


@pytest.mark.skipif(not torch.version.cuda, reason="this torch never asks for CUDA's driver")
def test_the_server_leaves_cuda_alone_so_that_its_forks_can_use_it():
    script = (
        "import os; from pipeline.executor.fork_server import import_libraries; import_libraries();"
        "os.write(2, b'IMPORTED'); import torch; torch.cuda.is_available()"
    )
    environment = os.environ | {"LD_DEBUG": "files"}
    loaded = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    before, after = loaded.stderr.split(b"IMPORTED")
    start = re.compile(rb"file=libcuda\.so.*libcudart")  # cuBLAS only opens the driver's library
    assert not start.search(before)
    assert start.search(after)

import re
import subprocess
import sys
import time

import psutil

from pipeline.version import ROOT


def test_a_head_contacts_nobody(tmp_path):
    trace = tmp_path / "trace"
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect", "-o", trace]
    head = [sys.executable, "-m", "pipeline.cluster.start_node", "--head", "--num-cpus=0"]
    environment = {"RAY_AUTH_TOKEN": "test", "PATH": "/usr/bin", "PYTHONPATH": ROOT}
    with subprocess.Popen([*strace, *head], env=environment, stdout=subprocess.PIPE) as tracer:
        assert tracer.stdout.readline().startswith(b"192.0.2.1:")
        time.sleep(3)  # its reports would come just after its start
        psutil.Process(tracer.pid).children()[0].terminate()
        assert tracer.wait(30) == 0
    reached = set(re.findall(r'"(?:::ffff:)?([\d.]+)"', trace.read_text()))
    # The last is how Ray finds its own address: a route is looked up, and nothing is sent.
    assert reached - {"127.0.0.1", "8.8.8.8"} == {"192.0.2.1"}

"""`submit ray` behind a proxy that refuses WebSockets, and that fails now and then."""

import json
import logging
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pipeline.cluster import ray_jobs
from pipeline.errors import SearchFailed
from pipeline.submit import submit

LOG = "one\ntwö\ntwö\nthe last line\n"


class Jobs(BaseHTTPRequestHandler):
    """Every poll, of either kind, takes a step. The log grows by a few characters a step."""

    def do_GET(self):
        job = self.server
        if "Upgrade" in self.headers:
            return self.send_error(400)
        if not self.path.startswith("/api/jobs/"):  # the version, and the package, as if it had it
            return self.answer({"ray_version": "2.61.0"})
        job.step += 1
        if fault := job.faults.get(job.step):
            return fault(self)
        log = LOG[: 3 * job.step]
        if self.path.endswith("/logs"):
            return self.answer({"logs": log})
        return self.answer(job.end if log == LOG else {"status": "RUNNING"})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer({"job_id": "job", "submission_id": "job"})

    def answer(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


FAULTS = {
    "bad gateway": lambda request: request.send_error(502),
    "forbidden": lambda request: request.send_error(403),
    "hangs up": lambda request: None,
    "stalls": lambda request: time.sleep(3),
    "a page of its own": lambda request: request.answer("<html>"),
}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(ray_jobs, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(ray_jobs, "ANSWER_SECONDS", 1)
    monkeypatch.setenv("RAY_AUTH_TOKEN", "token")
    with ThreadingHTTPServer(("127.0.0.1", 0), Jobs) as server:
        server.step, server.faults = 0, {}
        server.end = {"status": "SUCCEEDED", "driver_exit_code": 0}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
    logging.disable(logging.NOTSET)


def follow(server):
    return submit(["ray", "--address", f"127.0.0.1:{server.server_port}"])


@pytest.mark.parametrize("step", [3, 4, 10], ids=["status", "log", "last log"])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_log_comes_once_whole_and_in_order(fault, step, server, capsys):
    server.faults = {step: FAULTS[fault]}
    assert follow(server) == 0
    assert capsys.readouterr().out == LOG


def test_an_empty_answer_does_not_start_the_log_again(server, capsys):
    server.faults = {4: lambda request: request.answer({"logs": ""})}
    assert follow(server) == 0
    assert capsys.readouterr().out == LOG


@pytest.mark.parametrize(
    ("state", "code", "status"), [("FAILED", 2, 2), ("FAILED", -9, 137), ("STOPPED", None, 143)]
)
def test_the_jobs_exit_status_is_ours(state, code, status, server, capsys):
    server.end = {"status": state, "driver_exit_code": code}
    assert follow(server) == status
    assert capsys.readouterr().out == LOG


def test_a_long_outage_is_told_plainly(server, monkeypatch):
    monkeypatch.setattr(ray_jobs, "OUTAGE_SECONDS", 0.2)
    server.faults = dict.fromkeys(range(3, 1000), FAULTS["bad gateway"])
    with pytest.raises(SearchFailed, match="may still run: 502"):
        follow(server)

"""Submits to a running cluster through the Ray Jobs API."""

import json
import logging
import os
import shlex
import shutil
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from pydantic import Field

from pipeline.cluster.job_spec import SEARCH, JobSpec, note
from pipeline.cluster.target import Target
from pipeline.errors import SearchFailed
from pipeline.executor import environment
from pipeline.uris import without_credentials
from pipeline.version import PACKAGES, ROOT
from vit.errors import InputError

if TYPE_CHECKING:
    from ray.job_submission import JobSubmissionClient

STOP_SECONDS = 30  # for a stopped job to checkpoint; Ray's own limit is 3
POLL_SECONDS = 1.0
ANSWER_SECONDS = 30.0  # a proxy can hold a request for ever
OUTAGE_SECONDS = 120.0  # of failed polls in a row


class RayJobs(Target):
    """Run a search on a running Ray cluster, and follow it. Put the search's flags after --."""

    address: str | None = Field(
        None,
        title="URL",
        description="The head's dashboard. By default RAY_API_SERVER_ADDRESS, else RAY_ADDRESS, "
        "else http://127.0.0.1:8265.",
    )
    workdir: Path | None = Field(
        None,
        title="DIR",
        description="The shared folder on the cluster that relative paths start from. By default "
        "the current one.",
    )
    gpus: int | None = Field(
        None, ge=1, description="The GPUs that the cluster can grow to. The search waits for one."
    )
    detach: bool = Field(False, description="Print the job's id and return.")

    def render(self, job_spec: JobSpec) -> str:
        files = [f"{name}/" for name in PACKAGES] + (
            [job_spec.space.name] if job_spec.space else []
        )
        return json.dumps(self._job(job_spec, files), indent=2, ensure_ascii=False) + "\n"

    def send(self, job_spec: JobSpec) -> int:
        client, address = self._connect()
        with tempfile.TemporaryDirectory() as folder:
            for name in PACKAGES:
                shutil.copytree(
                    ROOT / name, Path(folder, name), ignore=shutil.ignore_patterns("__pycache__")
                )
            if job_spec.space:
                Path(folder, job_spec.space.name).write_text(job_spec.space.text, encoding="utf-8")
            try:
                job = client.submit_job(**self._job(job_spec, folder))
            except RuntimeError as error:
                raise SearchFailed(f"Ray refused the job: {error}") from None
        logs, stop = (f"ray job {verb} --address {address} {job}" for verb in ("logs -f", "stop"))
        note(f"Submitted. The job goes on without this command.\n  {logs}\n  {stop}")
        if self.detach:
            print(job)
            return 0
        return _follow(client, job)

    def _job(self, job_spec: JobSpec, working_dir: object) -> dict[str, Any]:
        search = shlex.join(["python", *SEARCH, "--address", "auto", *job_spec.flags()])
        if job_spec.space:
            search += f' --space "$shipped"/{job_spec.space.name}'
        # Where the folder is missing, the search goes on only if it needs no relative path.
        move = shlex.join(["cd", str((self.workdir or Path()).expanduser().absolute())])
        variables = environment.NO_REPORTS | {"RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS)}
        if self.gpus:
            variables[environment.GPUS] = str(self.gpus)
        return {
            "entrypoint": f"shipped=$PWD; {move} 2>/dev/null; exec {search}",
            "runtime_env": {"working_dir": working_dir, "env_vars": variables},
        }

    def _connect(self) -> tuple["JobSubmissionClient", str]:
        from ray.exceptions import AuthenticationError
        from ray.job_submission import JobSubmissionClient

        logging.disable(logging.INFO)
        named = (os.environ.get(name, "") for name in ("RAY_API_SERVER_ADDRESS", "RAY_ADDRESS"))
        urls = (each for each in named if each.startswith("http"))
        address = self.address or next(urls, "http://127.0.0.1:8265")
        address = address if "://" in address else f"http://{address}"
        shown = without_credentials(address)
        try:
            with patch.dict(os.environ, RAY_API_SERVER_ADDRESS=address):  # it outranks the argument
                return JobSubmissionClient(), shown
        except AuthenticationError:
            raise InputError(
                f"Ray at {shown} needs its token. Set RAY_AUTH_TOKEN to the cluster's, or "
                "RAY_AUTH_MODE=disabled if it has none."
            ) from None
        except OSError, RuntimeError, ValueError:
            raise InputError(
                f"No Ray Jobs server answers at {shown}. Give the --address of the head's "
                "dashboard, which needs ray[default]."
            ) from None


def _follow(client: "JobSubmissionClient", job: str) -> int:
    """Polls, because Ray's own tail needs a WebSocket, which many proxies refuse."""
    printed = 0
    while True:
        info = _poll(client, job)  # before the log, so that an ended job's log is whole
        news = _poll(client, f"{job}/logs")["logs"][printed:]
        print(news, end="", flush=True)
        printed += len(news)
        if info["status"] in ("SUCCEEDED", "FAILED", "STOPPED"):
            break
        time.sleep(POLL_SECONDS)
    if info["status"] == "STOPPED":
        note("The job was stopped. To go on, submit it again.")
        return 143
    if (status := info["driver_exit_code"]) is None:
        raise SearchFailed(f"The job ended without an exit status: {info['message']}")
    return status if status >= 0 else 128 - status


def _poll(client: "JobSubmissionClient", path: str) -> dict[str, Any]:
    give_up = time.monotonic() + OUTAGE_SECONDS
    while True:
        try:
            # The client's public methods take no timeout.
            answer = client._do_request("GET", f"/api/jobs/{path}", timeout=ANSWER_SECONDS)
            answer.raise_for_status()
            return answer.json()
        except OSError as error:  # as all of requests' errors are
            if time.monotonic() > give_up:
                raise SearchFailed(f"Lost sight of the job, which may still run: {error}") from None
        time.sleep(POLL_SECONDS)

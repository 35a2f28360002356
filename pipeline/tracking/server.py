"""MLflow's own server, on loopback. Imports no MLflow."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.system.watchdog import MARK, guarded_scratch
from pipeline.version import python_path
from vit.errors import InputError

HOST, USUAL_PORT = "127.0.0.1", 5000
APP = "vit-search"


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    port: int
    log: Path

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def comes_up(self) -> bool:
        """Waits until it listens, or has ended."""
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex((HOST, self.port)) == 0:
                    return True
            time.sleep(0.1)
        return False

    def last_line(self) -> str:
        """Waits until it ends."""
        self.process.wait()
        return self.log.read_text(errors="replace").strip().rpartition("\n")[2]


@contextmanager
def serve(uri: str, port: int) -> Iterator[Server]:
    """The server and its children end with this context, even if we are killed."""
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1"]
    command += ["--host", HOST, "--port", str(port), "--app-name", APP]
    with guarded_scratch() as (scratch, mark), Path(scratch, "log").open("w") as log:
        _register_app(Path(scratch))
        environment = os.environ | {
            "PYTHONPATH": python_path(scratch),
            MARK: mark,
            "MLFLOW_BACKEND_STORE_URI": uri,  # a flag would show its credentials to `ps`
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        process = subprocess.Popen(
            command, env=environment, stdout=log, stderr=log, start_new_session=True
        )
        yield Server(process, port, Path(log.name))


def _register_app(site: Path) -> None:
    """MLflow finds an app only as an entry point, which a checkout would lack."""
    (about := site / "vit_search_ui.dist-info").mkdir()
    (about / "METADATA").write_text("Name: vit-search-ui")
    (about / "entry_points.txt").write_text(f"[mlflow.app]\n{APP} = {__package__}.ui_app:app")


def free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else [USUAL_PORT, 0]:
        with suppress(OSError), socket.create_server((HOST, port)) as probe:
            return probe.getsockname()[1]
    raise InputError(f"Port {wanted} is not free. Give another --port, or none.")

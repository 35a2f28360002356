"""One Ray node that can share its machine: `python -m pipeline.cluster.start_node RAY_START_FLAGS`.

It takes free ports and a folder of its own, contacts nobody, prints the cluster's address once it
is up, and removes everything when a signal ends it.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.errors import Interrupted
from pipeline.executor.environment import BOOTSTRAP_FILE, NO_REPORTS
from pipeline.system.machine import memory_limit, usable_cores
from pipeline.system.signals import Signals
from pipeline.system.watchdog import MARK, guarded_scratch

FREE_PORTS = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
HEAD = ["--port=0", "--include-dashboard=false", "--no-monitor"]


def serve(flags: list[str]) -> None:
    with suppress(Interrupted), Signals(), guarded_scratch() as (scratch, mark):
        usual = [f"--temp-dir={scratch}", *FREE_PORTS, *_allocation()]
        usual += HEAD if "--head" in flags else []
        Path(scratch, BOOTSTRAP_FILE).write_text("{}")
        environment = {
            MARK: mark,
            "HOME": scratch,
            "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local")),
            "RAY_START_HOOK": "pipeline.cluster.start_node.without_client_server",
        }
        with Path(scratch, "start.log").open("w+") as log:  # a pipe would be held open by daemons
            if subprocess.call(
                [sys.executable, "-P", "-m", "ray.scripts.scripts", "start", *usual, *flags],
                env=os.environ | NO_REPORTS | environment,
                stdout=log,
                stderr=log,
            ):
                log.seek(0)
                sys.exit(f"error: Ray did not start on {os.uname().nodename}:\n{log.read()}")
        print(Path(scratch, "ray_current_cluster").read_text(), flush=True)
        while True:
            signal.pause()


def without_client_server(parameters: Any, head: bool) -> None:
    """Its port is fixed, and `ray start` has no flag to leave it out."""
    parameters.ray_client_server_port = None


def _allocation() -> list[str]:
    """Ray would size itself by the whole machine."""
    flags = [f"--num-cpus={usable_cores()}"]
    if memory := memory_limit():
        store = int(0.3 * memory)  # Ray's usual share
        flags += [f"--object-store-memory={store}", f"--memory={memory - store}"]
    return flags


if __name__ == "__main__":
    serve(sys.argv[1:])

"""Forks a private Ray's workers from one process that has imported Tune and torch.

Those imports take seconds, and Tune starts new processes for every stage. Ray runs `fork_client`
in place of each worker, and that asks this server for the real one.
"""

import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import dropwhile
from pathlib import Path

from pipeline.executor.fork_client import SERVER_VARIABLE
from pipeline.system.imports import uncollected


@contextmanager
def fork_server(scratch: str, environment: dict[str, str]) -> Iterator[dict[str, str]]:
    """Yields the variable by which clients find it. They may call while it is still importing."""
    address = f"{scratch}/fork"  # only we may enter that folder
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, *(["-s"] if sys.flags.no_user_site else []), "-P", "-m", __name__],
            env={"OMP_NUM_THREADS": "1"} | os.environ | environment,
            stdin=listener.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,  # out of the way of Ctrl-C
        )
    try:
        yield {SERVER_VARIABLE: address}
    finally:
        server.kill()
        server.wait()


def import_libraries() -> None:
    """None may start CUDA or compute, since a fork inherits neither a GPU nor threads."""
    with uncollected():
        import pipeline.executor.trainable  # noqa: F401
        from pipeline.executor.worker import import_engine

        import_engine()


def _serve() -> socket.socket:
    """Returns only in a fork, with the connection to its client."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that forks that end leave no zombies
    with socket.socket(fileno=os.dup(0)) as listener, Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
        while True:
            client, _ = listener.accept()
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return client
            client.close()


def _become_worker(client: socket.socket) -> None:
    arguments, environment, client_id = json.loads(client.makefile().readline())
    sys.argv = list(dropwhile(lambda each: each.startswith("-"), arguments))  # Python's own flags
    os.environ.update(environment)
    with suppress(OSError):  # Ray marks its workers as the first to be killed for want of memory
        mark = Path(f"/proc/{client_id}/oom_score_adj").read_text()
        Path("/proc/self/oom_score_adj").write_text(mark)
    os.setpgid(0, 0)  # when a worker ends, Ray kills its group
    client.sendall(b"forked")
    threading.Thread(target=_end_with, args=[client], daemon=True).start()
    runpy.run_path(sys.argv[0], run_name="__main__")


def _end_with(client: socket.socket) -> None:
    """Ray may take the client for the worker, and kill that."""
    try:
        client.recv(1)
    finally:
        os._exit(1)


if __name__ == "__main__" and sys.platform == "linux":  # elsewhere, forking is not safe
    import_libraries()
    _become_worker(_serve())

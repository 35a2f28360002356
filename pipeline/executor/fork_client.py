"""What a private Ray runs to start a worker. It imports little, and lives as long as its fork."""

import json
import os
import socket
import sys

SERVER_VARIABLE = "VIT_SEARCH_FORK_SERVER"
# For Ray's own launcher. Tune's runtime environment passes on variables that we have already.
LAUNCHER_FLAGS = ("--language=", "--serialized-runtime-env-context=")


def run_forked(arguments: list[str]) -> bool:
    """False if there is no server."""
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(os.environ[SERVER_VARIABLE])
            request = json.dumps([arguments, dict(os.environ), os.getpid()])
            server.sendall(f"{request}\n".encode())
            return bool(server.makefile("rb").read())
        except ConnectionError:
            return False


if __name__ == "__main__":
    worker = [argument for argument in sys.argv[1:] if not argument.startswith(LAUNCHER_FLAGS)]
    if not run_forked(worker):
        os.execv(sys.executable, [sys.executable, *worker])

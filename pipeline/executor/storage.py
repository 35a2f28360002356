"""Results must lie where every node can write them, and where they outlive the job."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vit.errors import InputError

JOB_FOLDER = "/runtime_resources/working_dir_files/"  # where Ray unpacks a job, until it ends


def require_lasting(out: Path, tracking_uri: str) -> None:
    for place, what, mend in [
        (str(out), "--out", "an absolute --out on storage that all nodes share"),
        (tracking_uri, "mlflow.db", "a --tracking-uri"),
    ]:
        if JOB_FOLDER in place:
            raise InputError(
                f"{what} would lie in the job's temporary working directory, which Ray deletes. "
                f"Give {mend}, or submit with a --workdir that exists on the cluster."
            )


@contextmanager
def sentinel(out: Path, run: str) -> Iterator[Path]:
    """A file that only the real `out` holds: a node may have a folder of its own by that name."""
    for stale in out.glob(".run-" + "[0-9a-f]" * len(run)):
        stale.unlink()
    path = out / f".run-{run}"
    path.touch()
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def what_this_node_lacks(sentinel: Path | None, images: Path | None) -> str | None:
    node = f"The node {socket.gethostname()}"
    if sentinel and not sentinel.exists():
        return (
            f"{node} cannot see {sentinel.parent}. Give an --out on storage that every node "
            "mounts at the same path"
        )
    if images and not images.exists():
        return (
            f"{node} cannot see {images}, and these images are too large for Ray's object store. "
            "Set XDG_CACHE_HOME to a folder that all nodes share, or enlarge the store"
        )
    return None

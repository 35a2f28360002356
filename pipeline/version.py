import hashlib
import os
from functools import cache
from importlib import metadata
from pathlib import Path

PACKAGES = ("vit", "search_spaces", "pipeline")
ROOT = Path(__file__).parents[1]


def python_path(*first: str | Path) -> str:
    """A PYTHONPATH under which a child process finds this code, even if it is not installed."""
    paths = [*first, os.environ.get("PYTHONPATH"), ROOT]
    return os.pathsep.join(str(path) for path in paths if path)


def release() -> str:
    return next((each.version for each in metadata.distributions(name="vit-search")), "source")


@cache
def code_version() -> str:
    """The release and a digest of its source, which also tells edited checkouts apart."""
    digest = hashlib.sha256()
    for path in sorted(path for name in PACKAGES for path in (ROOT / name).rglob("*.py")):
        digest.update(path.read_bytes())
    return f"{release()}+{digest.hexdigest()[:8]}"

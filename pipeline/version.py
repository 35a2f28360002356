import hashlib
from functools import cache
from importlib import metadata
from pathlib import Path

PACKAGES = ("vit", "search_spaces", "pipeline")
ROOT = Path(__file__).parents[1]


def release() -> str:
    return next((each.version for each in metadata.distributions(name="vit-search")), "source")


@cache
def code_version() -> str:
    """The release and a digest of its source, which also tells edited checkouts apart."""
    digest = hashlib.sha256()
    for path in sorted(path for name in PACKAGES for path in (ROOT / name).rglob("*.py")):
        digest.update(path.read_bytes())
    return f"{release()}+{digest.hexdigest()[:8]}"

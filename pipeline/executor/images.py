"""How the images reach Ray's workers: through its object store, or mapped from their file."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vit.data import Dataset

# Of the object store, that images may take. Mapping costs one machine nothing, but sends a
# cluster's reads over the network.
PRIVATE_STORE_SHARE, JOINED_STORE_SHARE = 0.25, 0.8


@contextmanager
def file_to_map(data: Dataset, store_bytes: int, is_private: bool) -> Iterator[Path | None]:
    """None if the images travel through the store, which holds a second copy of them."""
    if not (file := data.images_file) or not file.exists():
        yield None
    elif is_private and sys.platform == "linux":
        with file.open("rb") as held:  # so that it lasts, should another search replace it
            yield Path("/proc/self/fd").resolve() / str(held.fileno())
    else:
        share = PRIVATE_STORE_SHARE if is_private else JOINED_STORE_SHARE
        yield file if data.images.nbytes > share * store_bytes else None

"""Where a search's folder, data and MLflow store were when it last ran. All three may move."""

import os
from pathlib import Path

from vit.data.named import NAMED_SETS
from vit.params import Settings


class Locations(Settings):
    folder: Path
    data: str  # a named set, or an absolute path
    store: str  # a URI, without credentials

    def candidates(self, path: Path, folder: Path) -> list[Path]:
        """Where `path` may be now: where it was, or moved along with the search to `folder`."""
        return [path, Path(os.path.normpath(folder / os.path.relpath(path, self.folder)))]

    def data_from(self, folder: Path) -> str:
        if self.data in NAMED_SETS:
            return self.data
        found = (path for path in self.candidates(Path(self.data), folder) if path.exists())
        return str(next(found, self.data))

"""The CSV files with a row for each image."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from pipeline.record.folder import Folder
from pipeline.record.summary import Doubt
from pipeline.wording import as_text
from vit.data import Dataset
from vit.files import write_whole
from vit.tasks.spec import Arrays


class ImageTables:
    def __init__(self, folder: Folder, data: Dataset, say: Callable[[str], None]) -> None:
        self.folder, self.data, self.say = folder, data, say

    def write_images(self) -> None:
        data, splits = self.data, np.full(len(self.data.labels), "", object)
        splits[data.train], splits[data.val], splits[data.test] = "train", "val", "test"
        rows = np.flatnonzero(splits != "")
        groups = np.unique(data.groups[rows], return_inverse=True)[1]
        columns = self._paths(rows), splits[rows], groups, data.label_texts(data.labels[rows])
        self._write(self.folder.images, "path,split,group,label", zip(*columns, strict=True))

    def write_predictions(self, evaluation: Arrays) -> None:
        if "predictions" not in evaluation:
            return
        data, rows = self.data, self.data.test
        confidence = [f"{each:.4f}" for each in evaluation.get("confidence", ())] or [""] * len(
            rows
        )
        labels, predicted = map(data.label_texts, (data.labels[rows], evaluation["predictions"]))
        cells = sorted(zip(self._paths(rows), labels, predicted, confidence, strict=True))
        self._write(self.folder.predictions, "path,label,predicted,confidence", cells)

    def write_doubts(self, doubts: Sequence[Doubt]) -> None:
        if doubts:
            cells = ((each.path, each.label, each.suggested) for each in doubts)
            self._write(self.folder.doubts, "path,label,suggested", cells)

    def _paths(self, rows: np.ndarray) -> list[str]:
        return [self.data.names[row] for row in rows.tolist()]

    def _write(self, file: Path, header: str, rows: Iterable[Iterable[object]]) -> None:
        """A file of that name with another header is the user's own."""
        if file.exists() and not _begins_with(file, header):
            self.say(f"{file} is not ours, so it stays as it is. Move it to get ours.")
            return
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            (as_text(str(cell)) for cell in row) for row in [header.split(","), *rows]
        )
        write_whole(file, text.getvalue().encode(errors="surrogateescape"))


def _begins_with(file: Path, header: str) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as table:
        return table.readline(100) == f"{header}\n".encode()

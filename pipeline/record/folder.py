"""Where each file of a search lies, and whose the folder is."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from filelock import FileLock, Timeout

from pipeline.record.trial import Trial
from vit.backbone.spec import INIT_FILE
from vit.data.outputs import JOURNAL_FILE
from vit.data.source import some
from vit.engine.protocol import CHECKPOINT_FILE, SCORES_FILE
from vit.errors import InputError
from vit.files import drafts_of, why_unwritable, write_whole
from vit.model_config import MODEL_FILE
from vit.tensor_files import MISSING_OR_DAMAGED, read_metadata
from vit.training.job import FEATURES_FILE, HEADS_FILE

# What a system or a tool puts into a folder that is otherwise empty. We write none of them.
CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep", ".gitignore", "lost+found"}


class Folder:
    def __init__(self, path: Path) -> None:
        self.shown = path  # as the user wrote it
        self.path = path.expanduser().absolute()
        self.settings = self.path / "settings.yaml"
        self.journal = self.path / JOURNAL_FILE
        self.table = self.path / "trials.parquet"
        self.summary = self.path / "summary.json"
        self.locations = self.path / "locations.json"
        self.lock = self.path / ".lock"
        self.best = self.path / "best"
        self.report = self.path / "report.html"
        self.images = self.path / "images.csv"
        self.predictions = self.path / "predictions.csv"
        self.doubts = self.path / "doubts.csv"
        self.samples = self.path / "samples.safetensors"  # a few training images, for the report
        self.hashes = self.path / "hashes.safetensors"  # of the images that its models train on
        self.init = self.path / INIT_FILE  # weights that trials start from, if any

    def of(self, trial: Trial) -> Path:
        return self.path / self.name_of(trial)

    def name_of(self, trial: Trial) -> str:
        """From the search's folder, wherever that lies."""
        return f"trials/{trial.stage}-{trial.number:04}-{trial.uid[:6]}"

    def model_of(self, trial: Trial) -> Path:
        return self.of(trial) / MODEL_FILE

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One driver at a time. The system lifts the lock when its process dies."""
        lock = FileLock(self.lock, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another search is running in {self.shown}. Wait for it, or give another --out."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write in {self.shown}: {why_unwritable(self.path, error)}. "
                "Give another --out."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def require_unused(self) -> None:
        """A search may write any name in its folder, so that must hold nothing of the user's."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.shown} is a file. Give a new or empty folder as --out.")
        found = {path for path in self.path.glob("*") if path.name not in CLUTTER}
        if _is_empty_file(self.lock):
            found.remove(self.lock)
        if _is_empty_file(self.journal):  # a start was interrupted before it wrote the plan
            ours = (self.journal, self.samples, self.hashes, self.init, self.settings)
            found -= {*ours, *chain.from_iterable(map(drafts_of, ours)), *self.path.glob(".run-*")}
        if found:
            raise InputError(
                f"{self.shown} holds {some(sorted(path.name for path in found), most=3)}, but no "
                "search that can go on. Give a new or empty folder as --out."
            )

    def is_damaged(self, trial: Trial) -> bool:
        """Whether a completed trial's files are missing or cut short, as a broken copy's may be."""
        names = [MODEL_FILE, SCORES_FILE] if trial.job.test else [MODEL_FILE]
        names += [HEADS_FILE] if trial.stage == "probe" else []
        return trial.outcome == "completed" and not all(opens(self.of(trial) / n) for n in names)

    def restore_from_best(self, model: Trial) -> None:
        """The result's weights are kept twice, so the trial's own copy can be mended."""
        spare = self.best / MODEL_FILE
        if not opens(self.model_of(model)) and opens(spare):
            write_whole(self.model_of(model), spare.read_bytes())

    def tidy(self, trial: Trial) -> None:
        """Only completed trials keep weights, and only unfinished ones optimiser state."""
        if trial.outcome == "completed":
            (self.of(trial) / CHECKPOINT_FILE).unlink(missing_ok=True)
            if trial.stage != "probe":  # a larger probe and the final head go on from its features
                (self.of(trial) / FEATURES_FILE).unlink(missing_ok=True)
        elif trial.outcome != "running":
            shutil.rmtree(self.of(trial), ignore_errors=True)
        for draft in self.of(trial).glob(".*.draft"):
            draft.unlink(missing_ok=True)


def _is_empty_file(path: Path) -> bool:
    return path.is_file() and not path.stat().st_size


def opens(path: Path) -> bool:
    with suppress(*MISSING_OR_DAMAGED):
        read_metadata(path)
        return True
    return False

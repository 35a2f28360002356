"""Where each file of a search lies."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import yaml
from filelock import FileLock, Timeout
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import save

from pipeline.record.locations import Locations
from pipeline.record.plan import FORMAT, Plan
from pipeline.record.summary import Summary
from pipeline.record.trial import Trial
from pipeline.tracking.uri import sqlite_file
from vit.data import Dataset
from vit.data.outputs import JOURNAL_FILE
from vit.data.source import some
from vit.errors import InputError
from vit.files import why_unwritable, write_whole
from vit.model_card import MODEL_FILE
from vit.tensor_files import MISSING_OR_DAMAGED, read_arrays, read_metadata
from vit.training.job import CHECKPOINT_FILE, SCORES_FILE

if TYPE_CHECKING:
    from pipeline.start import Start

SAMPLES = 6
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
        self.samples = self.path / "samples.safetensors"  # a few training images, for the report
        self.hashes = self.path / "hashes.safetensors"  # of the images that its models train on
        self.init = self.path / "init.safetensors"  # weights that trials start from, if any

    def of(self, trial: Trial) -> Path:
        return self.path / "trials" / f"{trial.stage}-{trial.number:04}-{trial.uid[:6]}"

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

    def read_plan(self) -> Plan | None:
        """None if no search has begun here."""
        if not self.settings.exists():
            self._require_unused()
            return None
        try:
            written = yaml.safe_load(self.settings.read_bytes())
            if isinstance(written, dict) and written.get("format", FORMAT) != FORMAT:
                raise InputError(
                    f"{self.shown} has format {written['format']}, and this release reads "
                    f"format {FORMAT}. Upgrade vit-search."
                )
            return Plan.model_validate(written)
        except (yaml.YAMLError, ValidationError):
            raise InputError(
                f"{self.settings} is damaged, or is not a search's. Restore it, or use another "
                "folder."
            ) from None

    def _require_unused(self) -> None:
        """A search may write any name in its folder, so that must hold nothing of the user's."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.shown} is a file. Give a new or empty folder as --out.")
        found = {path for path in self.path.glob("*") if path.name not in CLUTTER}
        if _is_empty_file(self.lock):
            found.remove(self.lock)
        if _is_empty_file(self.journal):  # a start was interrupted before it wrote the plan
            found -= {self.journal, self.samples, self.hashes, self.init}
            found -= {*self.path.glob(".*.draft"), *self.path.glob(".run-*")}
        if found:
            raise InputError(
                f"{self.shown} holds {some(sorted(path.name for path in found), most=3)}, but no "
                "search that can go on. Give a new or empty folder as --out."
            )

    def open_plan(self) -> Plan:
        if not self.settings.exists() or not (plan := self.read_plan()):
            raise InputError(f"{self.shown} is not a search's folder: it has no settings.yaml.")
        return plan

    def begin(self, plan: Plan, data: Dataset, start: "Start | None") -> None:
        """The plan is written last: with it, the search exists."""
        samples: dict[str, Any] = {
            "images": data.images[data.train[:SAMPLES]],
            "labels": data.labels[data.train[:SAMPLES]],
        }
        write_whole(self.samples, save(samples))
        self.init.unlink(missing_ok=True)
        hashes = {"train": data.hashes[data.train].ravel(), "val": data.hashes[data.val].ravel()}
        if start:
            write_whole(self.init, start.model.read_bytes())
            hashes["train"] = np.union1d(hashes["train"], start.seen)
        write_whole(self.hashes, save(hashes))
        write_whole(self.settings, to_yaml(plan.model_dump(mode="json")))

    def predates_hashes(self) -> bool:
        """Release 0.1 began this search, so it goes on with its splits whole."""
        return self.settings.exists() and not self.hashes.exists()

    def read_hashes(self, with_validation: bool) -> np.ndarray:
        try:
            hashes = read_arrays(self.hashes)
        except SafetensorError:
            raise InputError(f"{self.hashes} is damaged. Restore it, or remove it.") from None
        return np.union1d(hashes["train"], hashes["val"]) if with_validation else hashes["train"]

    def read_summary(self) -> Summary | None:
        """None until a search has had a result."""
        try:
            return Summary.model_validate_json(self.summary.read_bytes())
        except (FileNotFoundError, ValidationError):  # the same command writes it again
            return None

    def write_summary(self, summary: Summary) -> None:
        write_whole(self.summary, summary.model_dump_json(indent=2).encode())

    def read_locations(self) -> Locations:
        with suppress(FileNotFoundError, ValueError):
            return Locations.model_validate(json.loads(self.locations.read_bytes()))
        # Without that record, a file store beside the folder or above it shows how it has moved.
        summary, was = self.read_summary(), self.path
        store = summary.tracking.uri if summary and summary.tracking else ""
        if (file := sqlite_file(store)) and file.is_absolute() and not file.exists():
            homes = (each for each in self.path.parents if (each / file.name).is_file())
            was = next((file.parent / self.path.relative_to(home) for home in homes), was)
        return Locations(folder=was, data=self.open_plan().source.data, store=store)

    def write_locations(self, data: str, store: str) -> None:
        """The summary names the store too, for programs that load the model."""
        locations = Locations(folder=self.path, data=data, store=store)
        write_whole(self.locations, json.dumps(locations.model_dump(), default=str).encode())
        summary = self.read_summary()
        if summary and summary.tracking and summary.tracking.uri != store:
            tracking = summary.tracking.model_copy(update={"uri": store})
            self.write_summary(summary.model_copy(update={"tracking": tracking}))

    def is_damaged(self, trial: Trial) -> bool:
        """Whether a completed trial's files are missing or cut short, as a broken copy's may be."""
        names = [MODEL_FILE, SCORES_FILE] if trial.job.test else [MODEL_FILE]
        return trial.outcome == "completed" and not all(_opens(self.of(trial) / n) for n in names)

    def restore_from_best(self, trials: list[Trial]) -> None:
        """The result's weights are kept twice, so the trial's own copy can be mended."""
        summary, spare = self.read_summary(), self.best / MODEL_FILE
        for trial in trials:
            is_result = summary and summary.best.model_trial == trial.number
            if is_result and not _opens(self.model_of(trial)) and _opens(spare):
                write_whole(self.model_of(trial), spare.read_bytes())

    def tidy(self, trial: Trial) -> None:
        """Only completed trials keep weights, and only unfinished ones optimiser state."""
        if trial.outcome == "completed":
            (self.of(trial) / CHECKPOINT_FILE).unlink(missing_ok=True)
        elif trial.outcome != "running":
            shutil.rmtree(self.of(trial), ignore_errors=True)
        for draft in self.of(trial).glob(".*.draft"):
            draft.unlink(missing_ok=True)


def _is_empty_file(path: Path) -> bool:
    return path.is_file() and not path.stat().st_size


def _opens(path: Path) -> bool:
    with suppress(*MISSING_OR_DAMAGED):
        read_metadata(path)
        return True
    return False


def to_yaml(content: dict[str, Any]) -> bytes:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, encoding="utf-8")

"""Where each file of a search lies."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import yaml
from filelock import FileLock, Timeout
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from pipeline.record.plan import FORMAT, Plan
from pipeline.record.summary import Summary
from pipeline.record.trial import Trial
from vit.data import Dataset
from vit.errors import InputError
from vit.files import write_whole
from vit.model_card import MODEL_FILE
from vit.training.job import CHECKPOINT_FILE, SCORES_FILE

if TYPE_CHECKING:
    from pipeline.start import Start

SAMPLES = 6


class Folder:
    def __init__(self, path: Path) -> None:
        self.shown = path  # as the user wrote it
        self.path = path.expanduser().absolute()
        self.settings = self.path / "settings.yaml"
        self.journal = self.path / "study.log"
        self.table = self.path / "trials.parquet"
        self.summary = self.path / "summary.json"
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
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another search is running in {self.shown}. Wait for it, or give another --out."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write in {self.shown}: {error.strerror}. Give another --out."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def read_plan(self) -> Plan | None:
        """None if no search has begun here."""
        if not self.settings.exists():
            for path in (self.journal, self.table, self.summary, self.best):
                if path.exists() and (path.is_dir() or path.stat().st_size):
                    raise InputError(
                        f"{self.shown} holds {path.name} but no settings.yaml, so it is not a "
                        "search that can go on. Give another --out."
                    )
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
                f"{self.settings} is damaged. Restore it, or use another folder."
            ) from None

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
            hashes = load_file(self.hashes)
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


def _opens(path: Path) -> bool:
    with suppress(OSError, SafetensorError), safe_open(path, "numpy"):
        return True
    return False


def to_yaml(content: dict[str, Any]) -> bytes:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, encoding="utf-8")

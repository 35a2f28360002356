"""What a search's folder holds, as typed records."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import yaml
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import save

from pipeline.record.folder import Folder
from pipeline.record.journal import open_journal
from pipeline.record.locations import Locations
from pipeline.record.plan import Plan
from pipeline.record.summary import Summary
from pipeline.record.trial import Trial
from pipeline.wording import printable
from vit.backbone.spec import Backbone
from vit.data import Dataset
from vit.engine.protocol import EVALUATION_FILE
from vit.errors import InputError
from vit.files import write_whole
from vit.tasks.spec import Arrays
from vit.tensor_files import read_arrays, read_arrays_if_whole

SAMPLES = 6
TEST_NAMES_FILE = "test-names.json"


class Record:
    """Reading takes no lock and changes nothing. To write, hold the lock and call `upgraded`."""

    def __init__(self, folder: Folder, plan: Plan) -> None:
        self.folder, self.plan = folder, plan

    @classmethod
    def create(cls, folder: Folder, plan: Plan, data: Dataset, seen: np.ndarray | None) -> "Record":
        """`seen` are the hashes of what the backbone has trained on."""
        train, val = data.hashes[data.train].ravel(), data.hashes[data.val].ravel()
        train = train if seen is None else np.union1d(train, seen)
        write_whole(folder.hashes, save({"train": train, "val": val}))
        rows = data.train[:SAMPLES]
        samples: Arrays = {"images": data.images[rows], "labels": data.labels[rows]}
        write_whole(folder.samples, save(samples))
        folder.init.unlink(missing_ok=True)  # an interrupted start's
        record = cls(folder, plan)
        record.write_plan()  # last: with it, the search exists
        return record

    def upgraded(self) -> "Record":
        """In this release's format."""
        return self

    def trials(self) -> list[Trial]:
        return open_journal(self.folder.journal).trials()

    def summary(self) -> Summary | None:
        """None until a search has had a result."""
        try:
            return Summary.model_validate_json(self.folder.summary.read_bytes())
        except FileNotFoundError, ValidationError:  # the same command writes it again
            return None

    def locations(self) -> Locations:
        with suppress(FileNotFoundError, ValueError):
            return Locations.model_validate(json.loads(self.folder.locations.read_bytes()))
        return Locations(folder=self.folder.path, data=self.plan.source.data, store="")

    def evaluation(self, model: Trial) -> Arrays:
        return read_arrays_if_whole(self.folder.of(model) / EVALUATION_FILE)

    def result(self) -> Trial | None:
        """The trial whose weights are in `best/`."""
        summary = self.summary()
        return self.trials()[summary.best.model_trial] if summary else None

    def kept_images(self) -> np.ndarray:
        """A few training images, and the test images that the result gets most wrong."""
        kept = [read_arrays_if_whole(self.folder.samples).get("images")]
        kept += [self.evaluation(model).get("worst_images")] if (model := self.result()) else []
        none = np.empty((0, *self.plan.data.shape), np.uint8)
        return np.concatenate([none, *(each for each in kept if each is not None)])

    def test_names(self, model: Trial) -> list[str]:
        """Of the images in its evaluation. An earlier release kept none."""
        with suppress(FileNotFoundError, ValueError):
            return json.loads((self.folder.of(model) / TEST_NAMES_FILE).read_bytes())
        return []

    def write_test_names(self, model: Trial, data: Dataset) -> None:
        names = [printable(data.names[row]) for row in data.test]
        write_whole(self.folder.of(model) / TEST_NAMES_FILE, json.dumps(names).encode())

    def write_plan(self) -> None:
        write_whole(self.folder.settings, to_yaml(self.plan.model_dump(mode="json")))

    def write_backbone(self, backbone: Backbone, content: bytes) -> None:
        copy = self.folder.path / backbone.file
        if not (copy.exists() and copy.read_bytes() == content):
            write_whole(copy, content)

    def write_summary(self, summary: Summary) -> None:
        write_whole(self.folder.summary, summary.model_dump_json(indent=2).encode())

    def write_locations(self, locations: Locations) -> None:
        """The summary names the store too, for programs that load the model."""
        write_whole(self.folder.locations, json.dumps(locations.model_dump(), default=str).encode())
        summary = self.summary()
        if summary and summary.tracking and summary.tracking.uri != locations.store:
            tracking = summary.tracking.replace(uri=locations.store)
            self.write_summary(summary.replace(tracking=tracking))


def read_hashes(folder: Folder) -> Arrays:
    try:
        return read_arrays(folder.hashes)
    except SafetensorError:
        raise InputError(f"{folder.hashes} is damaged. Restore it, or remove it.") from None


def to_yaml(content: dict[str, Any]) -> bytes:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, encoding="utf-8")

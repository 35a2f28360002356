"""What a trial is asked to do, and what each of its epochs answers. No torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vit.backbone.spec import Backbone
from vit.data import Dataset
from vit.data.splits import Sampling
from vit.model_config import ModelConfig
from vit.params import Params, Settings
from vit.shapes import Normalisation
from vit.tasks import load_spec
from vit.tasks.metric import Metric, Scores

# In a probe's folder
HEADS_FILE = "heads.safetensors"  # for each depth, the head and how it was solved
DOUBTS = "doubts/"  # in that file: the images whose labels are most in doubt
FEATURES_FILE = "features.safetensors"


class Job(Settings):
    """All that a trial's weights depend on, besides the data and the kind of device."""

    params: Params
    epochs: int
    task: str
    objective: str = "clean"  # one of the task's
    backbone: Backbone | None = None
    probe: str | None = None  # the folder, in the search's, of the probe that it goes on from
    probe_depths: tuple[int, ...] = ()  # if it is a probe, which solves a head at each
    seed: int = 0
    epoch_size: int | None = None  # images drawn for an epoch, if not all
    eval_size: int | None = None  # images of a split that are scored, if time is too short for all
    sampling: Sampling = "proportional"  # of those images
    refit: bool = False  # train on the validation images too, so there is no validation score
    calibration_size: int = 0  # validation images that calibrate it, and never train it
    test_size: int | None = None  # test images that score it as the result, if not all
    test: bool = False  # score each test image at the end
    stress: bool = True  # score the stress sets at the end, even if the objective needs none
    threads: int = 1  # on a CPU
    cpu_bf16: bool = False  # on a CPU that has it
    trusts_int8: bool = False  # a probe that takes it unchecked, as its scout found it faithful

    @property
    def metric(self) -> Metric:
        """What it is ranked by."""
        return load_spec(self.task).objectives[self.objective].metric

    def training_rows(self, data: Dataset) -> np.ndarray:
        if not self.refit:
            return data.train
        is_spare = ~np.isin(data.val, data.calibration_rows(self.calibration_size))
        return np.concatenate([data.train, data.val[is_spare]])

    def image_weights(self, labels: np.ndarray) -> np.ndarray | None:
        return load_spec(self.task).image_weights(labels, self.objective)

    def config_for(self, data: Dataset) -> ModelConfig:
        """The task may fix the normalisation. If not, starting weights keep their own."""
        inherited = self.backbone.normalisation if self.backbone else None
        measured = Normalisation(data.mean, data.std)
        mean, std = load_spec(self.task).normalisation or inherited or measured
        repeats = data.shape[2] // len(mean)
        return ModelConfig(
            params=self.params,
            shape=data.shape,
            classes=data.classes,
            mean=mean * repeats,
            std=std * repeats,
            task=self.task,
            pixel_range=data.pixel_range,
            calibration=load_spec(self.task).starting_calibration(data),
            is_whole=not (self.backbone and self.params.frozen_blocks),
        )


@dataclass(frozen=True, slots=True)
class Epoch:
    scores: Scores
    images: int  # trained on, in the whole trial so far
    seconds: float  # likewise
    int8_speedup: float | None = None  # over float32, of a probe that read training images in int8

    @classmethod
    def from_row(cls, row: dict[str, float]) -> "Epoch":
        scores = dict(row)
        images, seconds = int(scores.pop("images")), scores.pop("seconds")
        int8_speedup = scores.pop("int8_speedup", None)
        return cls(scores, images, seconds, int8_speedup)

    def as_row(self) -> dict[str, float]:
        """As files, tables and MLflow hold it."""
        row = self.scores | {"images": self.images, "seconds": self.seconds}
        return row | {"int8_speedup": self.int8_speedup} if self.int8_speedup else row


def best_epoch(history: Sequence[Epoch], metric: Metric) -> int:
    """Its index. The loss breaks ties."""
    keys = [
        (metric.signed(each.scores[metric.name]), -each.scores.get("val_loss", 0))
        for each in history
    ]
    return keys.index(max(keys))

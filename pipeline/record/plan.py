"""What the first run of a search decides. It is kept in `settings.yaml` and stays fixed."""

import math
import uuid
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from pipeline.options import DataOptions, Options
from pipeline.wording import flag
from search_spaces import Space
from search_spaces.schema import Request
from search_spaces.space import Values
from vit.cost import Cost, cost_of
from vit.data import Dataset
from vit.data.splits import Sampling
from vit.params import Params, Settings, Shape
from vit.training.job import Job, Objective

FORMAT = 1


class DataFacts(Settings):
    name: str
    fingerprint: str
    shape: Shape
    classes: tuple[str, ...]
    train: int
    val: int
    test: int
    majority: float  # the test accuracy of always guessing the most common class in training
    mirror_safe: bool | None

    @classmethod
    def of(cls, data: Dataset) -> "DataFacts":
        most_common = np.bincount(data.labels[data.train]).argmax()
        return cls(
            name=data.name,
            fingerprint=data.fingerprint,
            shape=data.shape,
            classes=data.classes,
            train=len(data.train),
            val=len(data.val),
            test=len(data.test),
            majority=np.mean(data.labels[data.test] == most_common),
            mirror_safe=data.mirror_safe,
        )

    @property
    def is_imbalanced(self) -> bool:
        return bool(self.classes) and self.majority > 1.2 / len(self.classes)


class Plan(Settings):
    # Flags that are fixed for good, under the same names here
    FLAGS: ClassVar = (
        "epochs",
        "seed",
        "objective",
        "equal",
        "no_pruning",
        "max_params",
        "max_flops",
    )

    format: int = FORMAT
    # Finds its MLflow experiment
    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:12], pattern="^[0-9a-f]+$")
    source: DataOptions  # where the data was; it may move
    data: DataFacts
    request: Request
    space: Space
    warm_starts: list[Values]
    seed: int
    objective: Literal["clean", "robust"]
    equal: Literal["epochs", "compute"]
    no_pruning: bool
    max_params: float | None
    max_flops: float | None
    trials: int  # when neither --trials nor --time is given
    epochs: int
    epoch_size: int | None
    eval_size: int | None
    sampling: Sampling = "first"  # of what is scored; a stored plan names none
    normalisation: tuple[tuple[float, ...], tuple[float, ...]] | None = None  # if not the data's
    rungs: tuple[int, ...]
    threads: int = 1  # of a trial on a CPU

    @property
    def metric(self) -> Objective:
        """What trials are ranked by."""
        if not self.data.classes:
            return "val_mse"
        return "robust_acc" if self.objective == "robust" else "val_acc"

    @property
    def test_metric(self) -> str:
        return "test_acc" if self.data.classes else "test_mse"

    def cost(self, params: Params) -> Cost:
        return cost_of(params, self.data.shape, len(self.data.classes))

    def allows(self, params: Params) -> bool:
        if not (self.max_params or self.max_flops):
            return True
        cost, most_weights, most_flops = self.cost(params), self.max_params, self.max_flops
        return cost.weights <= (most_weights or math.inf) and cost.flops <= (most_flops or math.inf)

    def starting_points(self) -> list[Values]:
        space = self.space
        points = [*map(space.nearest, self.warm_starts), *space.starting_points()]
        return self._allowed(points) or self._allowed([space.smallest()])

    @property
    def baseline(self) -> Job:
        """The first trial."""
        return self.job(self._first_params())

    def job(self, params: Params) -> Job:
        """At equal compute a cheap model gets a multiple of the epochs, so rungs keep shares."""
        multiple, size = 1, self.epoch_size
        if self.equal == "compute":
            ratio = self.cost(self._first_params()).train_flops / self.cost(params).train_flops
            images = (size or self.data.train) * ratio
            multiple = math.ceil(images / self.data.train)
            size = max(round(images / multiple), 1)
        return Job(
            params=params,
            epochs=self.epochs * multiple,
            seed=self.seed,
            objective=self.metric,
            epoch_size=size,
            eval_size=self.eval_size,
            sampling=self.sampling,
            threads=self.threads,
        )

    def rungs_of(self, job: Job) -> tuple[int, ...]:
        return tuple(rung * job.epochs // self.epochs for rung in self.rungs)

    def differences(self, options: Options, data: DataFacts, request: Request) -> list[str]:
        """How another command departs from this search. A flag that is left out has no opinion."""
        pairs = {
            f"data's {name}": (getattr(self.data, name), getattr(data, name))
            for name in ("shape", "classes", "train", "val", "test", "fingerprint")
        }
        pairs["--task"] = self.source.task, options.task
        for name in self.request | request:
            pairs[f"space's {name}"] = self.request.get(name, "unset"), request.get(name, "unset")
        for name, value in options.model_dump(include=set(self.FLAGS), exclude_unset=True).items():
            if value is not None:
                pairs[flag(name)] = getattr(self, name), value
        return [f"{name}: was {old}, now {new}" for name, (old, new) in pairs.items() if old != new]

    def _allowed(self, points: list[Values]) -> list[Values]:
        return [point for point in points if self.allows(self.space.params(point))]

    def _first_params(self) -> Params:
        return self.space.params(self.starting_points()[0])

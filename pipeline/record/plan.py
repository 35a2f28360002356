"""What the first run of a search decides. It is kept in `settings.yaml` and stays fixed."""

import math
import uuid
from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar, Literal, Self

from pydantic import Field

from pipeline.options import DataOptions, Options, objective_fault
from pipeline.wording import flag
from search_spaces import Space
from search_spaces.dimensions import Choice
from search_spaces.schema import Request
from search_spaces.space import Values
from vit.backbone.spec import Backbone
from vit.cost import Cost, cost_of
from vit.data import Dataset
from vit.data.dataset import class_counts
from vit.data.splits import Sampling, sample
from vit.errors import InputError
from vit.params import Params, Settings
from vit.shapes import Head, Shape
from vit.tasks import load_spec
from vit.tasks.metric import Metric
from vit.tasks.spec import Objective, TaskSpec
from vit.training.job import Job

FORMAT = 2
FLOAT32_SLOWNESS = 3  # beside bf16, on a CPU


class DataFacts(Settings):
    name: str
    task: str
    fingerprint: str
    shape: Shape
    classes: tuple[str, ...]
    train: int
    val: int
    test: int
    baseline: float  # the test score of a model that has learned nothing from the pixels
    mirror_safe: bool | None
    usual_objective: str = "clean"
    rarest_in_test: int = 1  # images of the class or tag that has the fewest, but for absent ones

    @classmethod
    def of(cls, data: Dataset, task: str | None = None) -> "DataFacts":
        """By default for the task that the labels show."""
        task = task or data.task
        return cls(
            name=data.name,
            task=task,
            fingerprint=data.fingerprint,
            shape=data.shape,
            classes=data.classes,
            train=len(data.train),
            val=len(data.val),
            test=len(data.test),
            baseline=load_spec(task).baseline(data),
            mirror_safe=data.mirror_safe,
            usual_objective=load_spec(task).usual_objective(data),
            rarest_in_test=_rarest_in_test(data),
        )

    def objective(self, asked: str | None) -> str:
        if asked and (fault := objective_fault(asked, self.task)):
            raise InputError(f"{fault}.")
        return asked or self.usual_objective

    @property
    def head(self) -> Head:
        return load_spec(self.task).head(self.shape, self.classes)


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
    sampling: Sampling = "proportional"  # of held-out images, where not all are scored
    pixel_range: Literal["data", "type"] = "data"  # what sets black and white in deep images
    calibration_size: int = 0  # validation images that calibrate the result, and never train it
    test_size: int | None = None  # test images that score the result, if time is too short for all
    regime: str
    fallback: str | None = None  # why a default search that suits a backbone is from scratch
    init: Backbone | None  # that every trial starts from
    backbones: dict[str, Backbone] = Field(default_factory=dict)  # by their names in the space
    leaves_out_seen: bool = True  # held-out images that the backbone has trained on
    validates: bool  # if not, it has seen the validation images, and only the final stage runs
    request: Request
    space: Space
    starting_points: tuple[Values, ...] = ()
    seed: int
    objective: str
    equal: Literal["epochs", "compute"]
    no_pruning: bool
    max_params: float | None
    max_flops: float | None
    trials: int  # when neither --trials nor --time is given
    epochs: int
    epoch_size: int | None
    eval_size: int | None
    rungs: tuple[int, ...]
    threads: int = 1  # of a trial on a CPU
    cpu_bf16: bool = False
    # The folder of the probe that fine-tuning starts from, by backbone and patch size. The probe
    # stage fills this in from the journal, so it is not stored.
    probes: dict[tuple[str, int], str] = Field(default_factory=dict, exclude=True)

    @property
    def task(self) -> TaskSpec:
        return load_spec(self.data.task)

    @property
    def aim(self) -> Objective:
        return self.task.objectives[self.objective]

    @property
    def metric(self) -> Metric:
        """What trials are ranked by."""
        return self.aim.metric

    @property
    def refit_size(self) -> int:
        """Images that a final model may train on."""
        return self.data.train + self.data.val - self.calibration_size

    @property
    def evaluation_size(self) -> int:
        """Images that the result is run on, to calibrate and to test it, at its usual speed."""
        slowness = FLOAT32_SLOWNESS if self.cpu_bf16 and self.task.needs_float32 else 1
        return slowness * (self.calibration_size + (self.test_size or self.data.test))

    def tested(self, data: Dataset) -> Dataset:
        """With only the test images that score the result."""
        return replace(data, test=sample(data.test, data.strata, self.test_size, self.sampling))

    @property
    def shown_metrics(self) -> list[Metric]:
        """The columns of a leaderboard."""
        robustness = self.task.robustness
        others = [robustness.clean, robustness.stressed] if robustness else []
        return list(dict.fromkeys([self.metric, *others]))

    def cost(self, params: Params) -> Cost:
        return cost_of(params, self.data.shape, self.data.head)

    def allows(self, params: Params) -> bool:
        if not (self.max_params or self.max_flops):
            return True
        cost, most_weights, most_flops = self.cost(params), self.max_params, self.max_flops
        return cost.weights <= (most_weights or math.inf) and cost.flops <= (most_flops or math.inf)

    def may_train(self, params: Params) -> bool:
        """From a backbone, a trial needs a probe's head to start from, and something to train."""
        has_start = (params.backbone, params.patch_size) in self.probes and params.tuned_blocks > 0
        return self.allows(params) and (has_start or not self.backbones)

    def starting_near(self, wishes: Iterable[Values]) -> Self:
        """With the nearest points that the limits allow or, failing those, the smallest models."""

        def allowed(points: Iterable[Values]) -> list[Values]:
            return [point for point in points if self.allows(self.space.params(point))]

        points = allowed(map(self.space.nearest, wishes)) or allowed(self.space.smallest())
        return self.replace(starting_points=points)

    @property
    def first_params(self) -> Params:
        return self.space.params(self.starting_points[0])

    @property
    def first_job(self) -> Job:
        return self.job(self.first_params)

    def job(self, params: Params) -> Job:
        """At equal compute a cheap model gets a multiple of the epochs, so rungs keep shares."""
        multiple, size = 1, self.epoch_size
        if self.equal == "compute":
            ratio = self.cost(self.first_params).train_flops / self.cost(params).train_flops
            images = (size or self.data.train) * ratio
            multiple = math.ceil(images / self.data.train)
            size = max(round(images / multiple), 1)
        return Job(
            params=params,
            epochs=self.epochs * multiple,
            task=self.data.task,
            objective=self.objective,
            backbone=self.init or self.backbones.get(params.backbone),
            probe=self.probes.get((params.backbone, params.patch_size)),
            seed=self.seed,
            epoch_size=size,
            eval_size=self.eval_size,
            sampling=self.sampling,
            calibration_size=self.calibration_size,
            test_size=self.test_size,
            stress=not self.backbones,  # it would take as long as a short fine-tuning
            threads=self.threads,
            cpu_bf16=self.cpu_bf16,
        )

    def rungs_of(self, job: Job) -> tuple[int, ...]:
        return tuple(rung * job.epochs // self.epochs for rung in self.rungs)

    def differences(
        self,
        options: Options,
        data: DataFacts,
        request: Request,
        init: Backbone | None,
        backbones: dict[str, Backbone],
    ) -> list[str]:
        """How another command departs from this search. A flag that is left out has no opinion."""
        pairs = {
            f"data's {name}": (getattr(self.data, name), getattr(data, name))
            for name in ("shape", "classes", "train", "val", "test", "fingerprint")
        }
        pairs["--task"] = self.data.task, data.task
        pairs["--init's hash"] = _short_hash(self.init), _short_hash(init)
        for name in self.backbones.keys() & backbones.keys():
            pairs[f"{name}'s hash"] = (
                _short_hash(self.backbones[name]),
                _short_hash(backbones[name]),
            )
        for name in self.request | request:
            if name not in self.request and request[name] == Choice(
                values=(getattr(self.first_params, name),)
            ):
                continue  # a later release writes its new settings into best/params.yaml
            pairs[f"space's {name}"] = self.request.get(name, "unset"), request.get(name, "unset")
        for name, value in options.model_dump(include=set(self.FLAGS), exclude_unset=True).items():
            if value is not None:
                pairs[flag(name)] = getattr(self, name), value
        return [f"{name}: was {old}, now {new}" for name, (old, new) in pairs.items() if old != new]


def _rarest_in_test(data: Dataset) -> int:
    if not data.classes:
        return len(data.test)
    counts = class_counts(data.labels[data.test], len(data.classes))
    return int(counts.min(where=counts > 0, initial=len(data.test)))


def _short_hash(backbone: Backbone | None) -> str:
    return backbone.sha256[:16] if backbone else "unset"

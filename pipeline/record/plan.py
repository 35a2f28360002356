"""What the first run of a search decides. It is kept in `settings.yaml` and stays fixed."""

import uuid
from typing import Any

from pydantic import Field

from search_spaces import Space
from search_spaces.schema import Request
from vit.cost import Cost, cost_of
from vit.data import Dataset
from vit.params import Params, Settings, Shape
from vit.training.job import Job

FORMAT = 1


class DataFacts(Settings):
    name: str
    fingerprint: str
    shape: Shape
    classes: tuple[str, ...]
    train: int
    val: int
    test: int
    mirror_safe: bool | None

    @classmethod
    def of(cls, data: Dataset) -> "DataFacts":
        return cls(
            name=data.name,
            fingerprint=data.fingerprint,
            shape=data.shape,
            classes=data.classes,
            train=len(data.train),
            val=len(data.val),
            test=len(data.test),
            mirror_safe=data.mirror_safe,
        )


class Plan(Settings):
    format: int = FORMAT
    # Finds its MLflow experiment
    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:12], pattern="^[0-9a-f]+$")
    data: DataFacts
    request: Request
    space: Space
    seed: int
    trials: int  # when neither --trials nor --time is given
    epochs: int
    epoch_size: int | None
    rungs: tuple[int, ...]

    def job(self, params: Params) -> Job:
        return Job(params=params, epochs=self.epochs, seed=self.seed, epoch_size=self.epoch_size)

    @property
    def baseline(self) -> Job:
        """The first trial."""
        return self.job(self.space.params(self.space.starting_points()[0]))

    def cost(self, params: Params) -> Cost:
        return cost_of(params, self.data.shape, len(self.data.classes))

    def differences(self, data: DataFacts, request: Request, **flags: Any) -> list[str]:
        """How another command departs from this search. Flags that are None have no opinion."""
        pairs = {
            f"data's {name}": (getattr(self.data, name), getattr(data, name))
            for name in ("shape", "classes", "train", "val", "test", "fingerprint")
        }
        for name in self.request | request:
            pairs[f"space's {name}"] = self.request.get(name, "unset"), request.get(name, "unset")
        for name, value in flags.items():
            if value is not None:
                pairs[f"--{name.replace('_', '-')}"] = getattr(self, name), value
        return [f"{name}: was {old}, now {new}" for name, (old, new) in pairs.items() if old != new]

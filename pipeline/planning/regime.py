"""A regime is a way to train, and holds every default that follows from the data or the time."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from pipeline.options import Options
from pipeline.planning.schedule import Schedule
from pipeline.record.plan import DataFacts, Plan
from pipeline.record.trial import Trial
from search_spaces import Space
from search_spaces.schema import Request
from search_spaces.space import Values
from vit.params import Params


@dataclass(frozen=True)
class Conditions:
    data: DataFacts
    gpu: bool
    affordable: float = math.inf  # images that one device can train on, in all of the time
    seconds: float | None = None  # of --time
    implied: dict[str, Values] = field(default_factory=dict)  # by each backbone


class Regime(ABC):
    name: ClassVar[str]
    choosing_share: ClassVar[float]  # of --time, for the search and confirm stages
    most_final_passes: ClassVar[int]  # more add nothing, so the search gets the time instead
    safety: ClassVar[float]  # the share of a short timing's speed that a long run counts on
    is_pretrained: ClassVar[bool]  # so it takes larger images, and bf16 on a CPU

    @abstractmethod
    def trials(self, conditions: Conditions) -> int:
        """When neither --trials nor --time is given."""

    def equal(self, conditions: Conditions) -> Literal["epochs", "compute"]:
        """Unless --equal is given."""
        return "epochs"

    @abstractmethod
    def schedule(self, options: Options, conditions: Conditions, devices: int) -> Schedule:
        """Of a trial, unless --epochs gives it."""

    def test_size(self, conditions: Conditions) -> int | None:
        """Test images that score the result, if not all."""
        return None

    @abstractmethod
    def final_passes(self, plan: Plan, winner: Trial, gpu: bool) -> float:
        """Over the data, without --time and --final-epochs."""

    @abstractmethod
    def spaces(self, request: Request, conditions: Conditions, epochs: int) -> list[Space]:
        """`request` with the defaults filled in, and then with ever smaller models."""

    @abstractmethod
    def starting_points(self, space: Space) -> list[Values]:
        """Sound settings to try first. The first drops nothing."""

    @abstractmethod
    def final_params(
        self, plan: Plan, winner: Trial, searched: list[Trial], passes: float
    ) -> Params:
        """The winner's, changed for that many passes over the data."""

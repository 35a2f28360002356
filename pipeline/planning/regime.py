"""A regime is a way to train, and holds every default that follows from the data or the time."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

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


class Regime(ABC):
    name: ClassVar[str]
    choosing_share: ClassVar[float]  # of --time, for the search and confirm stages
    final_multiple: ClassVar[int]  # of a trial's epochs, for the final model without --time

    @abstractmethod
    def trials(self, conditions: Conditions) -> int:
        """When neither --trials nor --time is given."""

    @abstractmethod
    def batch_size(self, conditions: Conditions) -> int: ...

    @abstractmethod
    def epochs(self, conditions: Conditions) -> int:
        """Of a trial, if there is time for them."""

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

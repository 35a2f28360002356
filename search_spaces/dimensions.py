"""The two ways in which a setting can vary. A fixed value is a choice of one."""

import math
import random
from collections.abc import Sequence
from typing import Any, Protocol

from vit.params import Settings

Value = bool | int | float | str


class Suggester(Protocol):
    """The part of an Optuna trial that a space uses."""

    def suggest_categorical(self, name: str, choices: Any) -> Any: ...
    def suggest_int(self, name: str, low: Any, high: Any, *, step: Any, log: bool) -> int: ...
    def suggest_float(self, name: str, low: Any, high: Any, *, step: Any, log: bool) -> float: ...


class Choice(Settings):
    values: tuple[Value, ...]

    def suggest(self, name: str, trial: Suggester) -> Value:
        return trial.suggest_categorical(name, self.values) if self.varies else self.values[0]

    @property
    def varies(self) -> bool:
        return len(self.values) > 1

    def grid(self) -> Sequence[Value] | None:
        return self.values

    def draw(self, rng: random.Random) -> Value:
        return rng.choice(self.values)

    def nearest(self, wish: Any) -> Value:
        if isinstance(wish, str):
            return wish if wish in self.values else self.values[0]
        return min(self.values, key=lambda value: abs(value - wish))

    def __str__(self) -> str:
        return ", ".join(map(str, self.values))


class Range(Settings):
    low: int | float
    high: int | float
    step: int | float | None = None
    log: bool = False

    def suggest(self, name: str, trial: Suggester) -> Value:
        if isinstance(self.low, int):
            return trial.suggest_int(name, self.low, self.high, step=self.step, log=self.log)
        drawn = trial.suggest_float(name, self.low, self.high, step=self.step, log=self.log)
        return self.nearest(drawn)

    @property
    def varies(self) -> bool:
        return True

    def grid(self) -> Sequence[Value] | None:
        """Every value, unless there are too many to list."""
        count = round((self.high - self.low) / self.step) + 1 if self.step else math.inf
        if self.step is None or count > 10_000:
            return None
        return [self.nearest(self.low + index * self.step) for index in range(int(count))]

    def draw(self, rng: random.Random) -> Value:
        if self.log:
            return self.nearest(self.low * (self.high / self.low) ** rng.random())
        return self.nearest(rng.uniform(self.low, self.high))

    def nearest(self, wish: Any) -> int | float:
        """Values keep three digits of the range's width, so that they read well."""
        if self.step:
            value = round(self.low + round((wish - self.low) / self.step) * self.step, 12)
        else:
            width = min(self.high - self.low, wish) if self.log else self.high - self.low
            value = round(wish, 2 - math.floor(math.log10(width)))
        return min(max(value, self.low), self.high)

    def __str__(self) -> str:
        steps = f" in steps of {self.step}" if self.step not in (None, 1) else ""
        return f"{self.low} to {self.high}{steps}{', log scale' if self.log else ''}"


Dimension = Choice | Range

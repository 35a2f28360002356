"""A space that fits its data: it draws configurations, and knows when two are the same."""

import itertools
import math
import random
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from search_spaces.dimensions import Dimension, Suggester, Value
from vit.params import DROP_DETAILS, Dropping, Params, Settings
from vit.shapes import Shape

Values = dict[str, Value]

LARGEST_GRID, RANDOM_DRAWS = 50_000, 2_000


class Space(Settings):
    dimensions: dict[str, Dimension]
    defaults: Values  # for what `dimensions` leaves out, before `Params`' own
    shape: Shape
    # What each backbone fixes. Its depth is the most that a model can have.
    implied: dict[str, Values] = Field(default_factory=dict)

    @property
    def varied(self) -> list[str]:
        return [name for name, dimension in self.dimensions.items() if dimension.varies]

    def values_of(self, name: str) -> Sequence[Any]:
        """All values of a setting that has few."""
        if name in self.dimensions:
            return self.dimensions[name].grid() or ()
        return [getattr(Params.model_validate(self.defaults), name)]

    def suggest(self, trial: Suggester) -> Params:
        """Drop settings are sampled only when something is dropped."""
        values: Values = {}
        for name in sorted(self.dimensions, key=lambda name: name in DROP_DETAILS):
            if name not in DROP_DETAILS or values["drop_type"] != "none":
                values[name] = self.dimensions[name].suggest(name, trial)
        return self.params(values)

    def params(self, values: Mapping[str, Value]) -> Params:
        """Settings under which no token can go are recorded as what they are: no dropping."""
        settings = {**self.defaults, **values}
        if implied := self.implied.get(str(settings.get("backbone"))):
            depth = min(int(settings["depth"]), int(implied["depth"]))
            tuned = min(int(settings["tuned_blocks"]), depth)
            pool = {"pool": values["pool"]} if "pool" in self.dimensions else {}
            settings |= implied | pool | {"depth": depth, "tuned_blocks": tuned}
        params = Params.model_validate(settings)
        if params.expected_drops(math.prod(params.grid(self.shape))):
            return params
        return params.replace(**Dropping(drop_prob=0).model_dump())

    def effect(self, params: Params) -> Hashable:
        """Equal for configurations that train alike, such as those whose caps never bind."""
        tokens = math.prod(params.grid(self.shape))
        chance = 0.0 if params.drop_type == "remove" else params.quota(np.float64(tokens))[0]
        rest = params.model_dump(exclude={"drop_prob", "max_drop", "min_keep", "short_length"})
        return *rest.values(), round(chance, 6), round(params.expected_drops(tokens) / tokens, 4)

    def nearest(self, wishes: Mapping[str, Value]) -> Values:
        """The point of the space that is closest to `wishes`, and to the defaults elsewhere."""
        wished = Params.model_validate(self.defaults).model_dump() | dict(wishes)
        values = {name: each.nearest(wished[name]) for name, each in self.dimensions.items()}
        if "lr" in values and "lr" not in wishes:  # its default follows the optimiser
            values["lr"] = self.dimensions["lr"].nearest(
                Params.model_validate({"optimizer": values.get("optimizer", "muon")}).lr
            )
        return values

    def smallest(self) -> list[Values]:
        """The point with about the fewest weights and FLOPs, for each backbone."""
        least: Values = {"depth": 0, "dim": 0, "mlp_ratio": 0, "patch_overlap": 0}
        least["patch_size"] = 256
        return [self.nearest(least | {"backbone": name}) for name in self.values_of("backbone")]

    def shuffled(self, rng: random.Random) -> Iterator[Values]:
        """Every point in random order or, if there are too many, a large random sample."""
        grids = [dimension.grid() or () for dimension in self.dimensions.values()]
        if 0 < math.prod(map(len, grids)) <= LARGEST_GRID:
            points = list(itertools.product(*grids))
            rng.shuffle(points)
            yield from (dict(zip(self.dimensions, point, strict=True)) for point in points)
        else:
            for _ in range(RANDOM_DRAWS):
                yield {name: dimension.draw(rng) for name, dimension in self.dimensions.items()}

"""What a search remembers of its time, so that the same command decides the same again."""

from pydantic import Field

from vit.params import Settings


class SearchLimit(Settings):
    """None is no limit."""

    trials: int | None
    seconds: float | None


class SeedDecision(Settings):
    best_trial: int
    asked: int
    seconds: float  # of --time
    granted: int
    needed: float | None = None  # the least --time that has room for a verdict


class FinalRequest(Settings):
    """What a final trial was sized for."""

    winner: int
    epochs: int | None  # of --final-epochs
    seconds: float | None  # of --time


class ProbeOrder(Settings):
    backbone: str
    patch_size: int
    images: int  # of the training images


class ProbeDecision(Settings):
    seconds: float | None  # of --time
    probes: tuple[ProbeOrder, ...]  # after the scouts
    tunes: bool  # whether there is time to fine-tune, which starts from the first of `probes`
    tuning_seconds: float  # the least --time that has room for that; 0 if the space tunes nothing


class Ledger(Settings):
    seconds: float = 0  # spent on all but the final stage, in all runs
    assumed_seconds: float | None = None  # as if of --time, where no flag sets the length
    searched: tuple[SearchLimit, ...] = ()  # limits that the search stage has reached
    probing: tuple[ProbeDecision, ...] = ()
    seeds: tuple[SeedDecision, ...] = ()
    # By a final trial's number: the most --time that had no room for a longer one
    final_kept: dict[int, float] = Field(default_factory=dict)

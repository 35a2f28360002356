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


class FinalRequest(Settings):
    """What a final trial was sized for."""

    winner: int
    epochs: int | None  # of --final-epochs
    seconds: float | None  # of --time


class Ledger(Settings):
    seconds: float = 0  # spent on searching and confirming, in all runs
    searched: tuple[SearchLimit, ...] = ()  # limits that the search stage has reached
    seeds: tuple[SeedDecision, ...] = ()
    # By a final trial's number: the most --time that had no room for a longer one
    final_kept: dict[int, float] = Field(default_factory=dict)

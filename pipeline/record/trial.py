"""A trial as the journal knows it."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from vit.params import Params
from vit.training.job import SIGNS, Job, Metrics

Stage = Literal["search", "confirm", "final"]
Outcome = Literal["running", "completed", "pruned", "diverged", "failed", "interrupted"]


@dataclass(frozen=True, kw_only=True)
class Trial:
    """A snapshot: the journal replaces it with each change, so any thread may read it."""

    stage: Stage
    number: int  # in the whole journal, so it is unique across the stages
    uid: str  # tells it from its namesake in a copy of the folder
    job: Job
    origin: dict[str, Any]  # the code's version, and what a later stage's trial was made from
    started: datetime
    ended: datetime | None = None
    outcome: Outcome = "running"
    reason: str = ""  # why it did not complete
    history: tuple[Metrics, ...] = ()
    test: Metrics | None = None

    def stopped(self) -> "Trial":
        """As it stands once no driver runs it."""
        return replace(self, outcome="interrupted") if self.outcome == "running" else self

    @property
    def params(self) -> Params:
        return self.job.params

    @property
    def metrics(self) -> Metrics:
        """The latest of each."""
        return (self.history[-1] if self.history else {}) | (self.test or {})

    @property
    def share(self) -> float:
        """Of its schedule, that is done."""
        return len(self.history) / self.job.epochs

    @property
    def score(self) -> float | None:
        """The latest on the objective. A final trial has none."""
        return self.metrics.get(self.job.objective)

    def merit_at(self, epoch: int) -> float:
        """The score, signed so that larger is better."""
        return SIGNS[self.job.objective] * self.history[epoch - 1][self.job.objective]

    @property
    def merit(self) -> float:
        return -math.inf if self.score is None else self.merit_at(len(self.history))

    @property
    def standing(self) -> tuple[float, ...]:
        """Larger is better. Scores compare only at equal shares; the loss breaks ties."""
        if self.outcome in ("diverged", "failed"):
            return (-1,)
        return self.share, self.merit, -self.metrics.get("val_loss", 0)

    @property
    def name(self) -> str:
        """Such as `t06 p4 d6 zero 0.15`. Confirm trials begin with c, and final ones with f."""
        params, letter = self.params, "t" if self.stage == "search" else self.stage[0]
        rate = "" if params.drop_type == "none" else f" {params.drop_prob:g}"
        shape = f"p{params.patch_size} d{params.depth}"
        return f"{letter}{self.number:02} {shape} {params.drop_type}{rate}"


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    """Best first."""
    return sorted(trials, key=lambda trial: trial.standing, reverse=True)


def tally(trials: Iterable[Trial]) -> str:
    """Such as `4 completed, 8 pruned`."""
    counts = Counter(trial.outcome for trial in trials)
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.items())


def leader_of(trials: Iterable[Trial]) -> Trial | None:
    """The best completed trial or, if there is none, the furthest on that has not failed."""
    sound = (t for t in trials if t.history and t.outcome not in ("diverged", "failed"))
    return max(sound, key=lambda t: (t.outcome == "completed", t.standing), default=None)

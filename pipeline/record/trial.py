"""A trial as the journal knows it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from vit.params import Params
from vit.training.job import Job, Metrics

Stage = Literal["search", "confirm", "final"]
Outcome = Literal["running", "completed", "pruned", "diverged", "failed", "interrupted"]


@dataclass(frozen=True, kw_only=True)
class Trial:
    """A snapshot: the journal replaces it with each change, so any thread may read it."""

    stage: Stage
    number: int  # within its stage's study
    uid: str  # tells it from its namesake in a copy of the folder
    job: Job
    origin: dict[str, Any]  # the code's version, and what a later stage's trial was made from
    started: datetime
    ended: datetime | None = None
    outcome: Outcome = "running"
    reason: str = ""  # why it did not complete
    history: tuple[Metrics, ...] = ()
    test: Metrics | None = None

    @property
    def params(self) -> Params:
        return self.job.params

    @property
    def metrics(self) -> Metrics:
        """The latest of each."""
        return (self.history[-1] if self.history else {}) | (self.test or {})

    @property
    def score(self) -> float | None:
        return self.score_at(len(self.history)) if self.history else None

    def score_at(self, epoch: int) -> float | None:
        return self.history[epoch - 1].get("val_acc")

    @property
    def standing(self) -> tuple[float, ...]:
        """Larger is better. Scores compare only at equal epochs; the loss breaks ties."""
        return len(self.history), self.score or 0, -self.metrics.get("val_loss", 0)

    @property
    def name(self) -> str:
        """Such as `t06 p4 d6 zero 0.15`."""
        params = self.params
        label = f"t{self.number:02}" if self.stage == "search" else f"{self.stage}{self.number}"
        rate = "" if params.drop_type == "none" else f" {params.drop_prob:g}"
        return f"{label} p{params.patch_size} d{params.depth} {params.drop_type}{rate}"

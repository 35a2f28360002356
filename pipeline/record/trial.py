"""A trial as the journal knows it."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from pipeline.record.ledger import FinalRequest
from vit.params import Params, Settings
from vit.tasks import load_spec
from vit.tasks.metric import Scores
from vit.training.job import Epoch, Job, best_epoch

Stage = Literal["probe", "search", "confirm", "final"]
Outcome = Literal["running", "completed", "pruned", "diverged", "failed", "interrupted"]


class Origin(Settings):
    code: str  # the version that began the trial
    final: FinalRequest | None = None


@dataclass(frozen=True, kw_only=True)
class Trial:
    """A snapshot: the journal replaces it with each change, so any thread may read it."""

    stage: Stage
    number: int  # in the whole journal, so it is unique across the stages
    uid: str  # tells it from its namesake in a copy of the folder
    job: Job
    origin: Origin
    started: datetime
    ended: datetime | None = None
    outcome: Outcome = "running"
    reason: str = ""  # why it did not complete
    history: tuple[Epoch, ...] = ()
    test: Scores | None = None

    def stopped(self) -> "Trial":
        """As it stands once no driver runs it."""
        return replace(self, outcome="interrupted") if self.outcome == "running" else self

    @property
    def params(self) -> Params:
        """A probe's are at its best depth."""
        if depths := self.history and self.job.probe_depths:
            return self.job.params.replace(depth=depths[self._scored_epoch])
        return self.job.params

    @property
    def _scored_epoch(self) -> int:
        """A probe's history runs over its depths, and the best one stands for it."""
        is_sweep = self.job.probe_depths and not self.job.refit
        return best_epoch(self.history, self.job.metric) if is_sweep else len(self.history) - 1

    @property
    def latest(self) -> Epoch:
        return self.history[self._scored_epoch] if self.history else Epoch({}, images=0, seconds=0)

    @property
    def scores(self) -> Scores:
        """The latest of each."""
        return self.latest.scores | (self.test or {})

    @property
    def share(self) -> float:
        """Of its schedule, that is done."""
        return len(self.history) / self.job.epochs

    @property
    def score(self) -> float | None:
        """The latest on the objective. One that trains on the validation images has none."""
        return self.latest.scores.get(self.job.metric.name)

    def signed_score_at(self, epoch: int) -> float:
        """Larger is better."""
        metric = self.job.metric
        return metric.signed(self.history[epoch - 1].scores[metric.name])

    @property
    def signed_score(self) -> float:
        return -math.inf if self.score is None else self.job.metric.signed(self.score)

    @property
    def sort_key(self) -> tuple[float, ...]:
        """Larger is better. Scores compare only at equal shares; the loss breaks ties."""
        if self.outcome in ("diverged", "failed"):
            return (-1,)
        loss = self.latest.scores.get(load_spec(self.job.task).validation_loss, 0)
        return self.share, self.signed_score, -loss

    @property
    def name(self) -> str:
        """Such as `t06 p4 d6 zero 0.15`. Those of other stages begin with p, c or f."""
        params, letter = self.params, "t" if self.stage == "search" else self.stage[0]
        rate = "" if params.drop_type == "none" else f" {params.drop_prob:g}"
        if self.job.probe_depths:
            return f"{letter}{self.number:02} p{params.patch_size} w{params.dim} frozen"
        shape = f"p{params.patch_size} d{params.depth}"
        return f"{letter}{self.number:02} {shape} {params.drop_type}{rate}"


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    """Best first."""
    return sorted(trials, key=lambda trial: trial.sort_key, reverse=True)


def tally(trials: Iterable[Trial]) -> str:
    """Such as `4 completed, 8 pruned`."""
    counts = Counter(trial.outcome for trial in trials)
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.items())


def best_of(trials: Iterable[Trial]) -> Trial | None:
    """The best completed trial or, if there is none, the furthest on that has not failed."""
    sound = (t for t in trials if t.history and t.outcome not in ("diverged", "failed"))
    return max(sound, key=lambda t: (t.outcome == "completed", t.sort_key), default=None)

"""A search's trials, arranged so that only like is compared with like."""

from dataclasses import dataclass
from functools import cached_property

from pipeline.record.plan import Plan
from pipeline.record.summary import Summary
from pipeline.record.trial import Trial, best_of, ranked
from vit.params import Params


@dataclass(frozen=True)
class Rung:
    """The search trials that reached one point of the schedule, with their scores there."""

    name: str
    trials: list[Trial]
    scores: list[float]


@dataclass(frozen=True)
class SearchView:
    plan: Plan
    trials: list[Trial]
    summary: Summary | None

    @cached_property
    def ranked(self) -> list[Trial]:
        """The search stage's trials, best first."""
        return ranked(trial for trial in self.trials if trial.stage == "search")

    @cached_property
    def completed(self) -> list[Trial]:
        return [trial for trial in self.ranked if trial.outcome == "completed"]

    @cached_property
    def probes(self) -> list[Trial]:
        return [t for t in self.trials if t.stage == "probe" and t.outcome == "completed"]

    @cached_property
    def best(self) -> Trial | None:
        return best_of(self.ranked)

    @cached_property
    def model(self) -> Trial | None:
        """The trial whose weights are the result."""
        number = self.summary.best.model_trial if self.summary else None
        return next((trial for trial in self.trials if trial.number == number), None)

    @property
    def params(self) -> Params:
        """The best settings so far."""
        return (self.summary.best if self.summary else self.best or self.plan.first_job).params

    @cached_property
    def arms(self) -> dict[str, list[Trial]]:
        """The confirm stage's pair, if there is a verdict."""
        if not (self.summary and (verdict := self.summary.verdict)):
            return {}
        numbers = {"with dropping": verdict.dropping, "without": verdict.plain}
        return {name: [t for t in self.trials if t.number in arm] for name, arm in numbers.items()}

    @cached_property
    def rungs(self) -> list[Rung]:
        """ASHA's rungs and the schedule's end, as far as two trials have come."""
        rungs = map(self._rung, (*self.plan.rungs, self.plan.epochs))
        return [rung for rung in rungs if len(rung.trials) > 1]

    def _rung(self, epoch: int) -> Rung:
        """At equal compute, each trial gets there after its own number of epochs."""
        plan, trials, scores = self.plan, [], []
        for trial in self.ranked:
            if (own := epoch * trial.job.epochs // plan.epochs) <= len(trial.history):
                trials.append(trial)
                scores.append(trial.history[own - 1].scores[plan.metric.name])
        share = f"{epoch / plan.epochs:.0%} of the compute"
        return Rung(share if plan.equal == "compute" else f"epoch {epoch}", trials, scores)


def outcome(trial: Trial) -> str:
    """The journal cannot tell a running trial from one whose search was interrupted."""
    return "unfinished" if trial.outcome == "running" else trial.outcome

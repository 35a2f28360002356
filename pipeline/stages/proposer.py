"""Chooses the next configuration: starting points first, then Optuna's TPE, and never one twice."""

import random
import warnings
from collections.abc import Iterator

import optuna
from optuna.trial import TrialState

from pipeline.record.journal import Journal, direction_of
from pipeline.record.plan import Plan
from pipeline.record.trial import Trial
from search_spaces.space import Values
from vit.params import Params

STARTUP_TRIALS = 6  # finished ones, before TPE takes over from chance
TPE_ATTEMPTS = 8  # at something new, before chance does again


class Proposer:
    """TPE works on a study in memory, so repeats and oversized models never reach the journal."""

    def __init__(self, plan: Plan, journal: Journal, earlier: list[Trial]) -> None:
        self.plan, self.space, self.journal = plan, plan.space, journal
        seed = plan.seed + len(earlier)  # or an extended search would draw its first trials again
        with warnings.catch_warnings(action="ignore"):  # `group` is marked as experimental
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=STARTUP_TRIALS, multivariate=True, group=True, seed=seed
            )
        self._study = optuna.create_study(sampler=sampler, direction=direction_of(plan.first_job))
        self._tried = {self.space.effect(trial.params) for trial in earlier}
        self._starts = iter(plan.starting_points)
        self._shuffled = self.space.shuffled(random.Random(seed))
        self._pending: dict[str, optuna.Trial] = {}  # while they run, TPE keeps away from them
        for trial in earlier:
            if trial.outcome != "running":
                self.learn(trial)

    def propose(self) -> Trial | None:
        """Begin a new trial in the journal. None if the space is used up."""
        for draft in self._drafts():
            params = self.space.suggest(draft)
            if not self._is_wanted(params):
                self._study.tell(draft, state=TrialState.FAIL)  # which TPE ignores
                continue
            self._tried.add(self.space.effect(params))
            job = self.plan.job(params)
            trial = self.journal.begin("search", job, None, draft.params, draft.distributions)
            self._pending[trial.uid] = draft
            return trial
        return None

    def learn(self, trial: Trial) -> None:
        """Tell TPE how a trial ended."""
        if trial.uid in self._pending:
            self._study.tell(self._pending.pop(trial.uid), state=TrialState.FAIL)
        frozen = self.journal.frozen(trial)
        # TPE ranks pruned trials by their last step, and those without one last.
        reached = {round(1000 * trial.share): trial.score or 0} if trial.outcome == "pruned" else {}
        self._study.add_trial(
            optuna.trial.create_trial(
                state=frozen.state,
                value=frozen.value,
                params=frozen.params,
                distributions=frozen.distributions,
                intermediate_values=reached,
            )
        )

    def _is_wanted(self, params: Params) -> bool:
        return self.space.effect(params) not in self._tried and self.plan.may_train(params)

    def _drafts(self) -> Iterator[optuna.Trial]:
        yield from self._untried(self._starts)
        for _ in range(TPE_ATTEMPTS):
            yield self._study.ask()
        yield from self._untried(self._shuffled)

    def _untried(self, points: Iterator[Values]) -> Iterator[optuna.Trial]:
        for values in points:
            if self._is_wanted(self.space.params(values)):
                self._study.enqueue_trial(values)
                yield self._study.ask()

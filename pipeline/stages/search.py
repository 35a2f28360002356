"""The first stage: TPE proposes and ASHA stops the weak, until the trials or the time run out."""

import math
from statistics import fmean

from pipeline.errors import SearchFailed
from pipeline.planning.budget import SearchDeadlines, Timings
from pipeline.record.trial import Trial, best_of, tally
from pipeline.stages.asha import is_too_weak
from pipeline.stages.proposer import Proposer
from pipeline.stages.queue import TrialQueue
from pipeline.stages.session import Session
from pipeline.wording import counted

HOPELESS_AFTER = 5  # failures, with no success
FEW_TRIALS = 4


def search(session: Session) -> Trial:
    """Returns the best trial."""
    journal, limit = session.journal, session.budget.search_limit(session.plan.trials)
    if session.budget.has_reached(limit) and journal.trials("search"):
        return _best(journal.trials("search"))
    queue = SearchQueue(session, limit.trials or math.inf)
    with queue.running():
        session.executor.run(queue)
    if queue.is_used_up and session.plan.space.varied:
        session.display.say("The space is used up: every configuration in it has been tried.")
    elif session.budget.is_timed and len(queue.ended) < min(FEW_TRIALS, queue.expected_trials):
        ended = f"only {counted(len(queue.ended), 'trial')}" if queue.ended else "no whole trial"
        session.display.say(
            f"--time left room for {ended}, so little was searched. A larger --time goes on from "
            "here; with a new --out, its trials are longer too."
        )
    best = _best(journal.trials("search"))  # first: a search with no result has reached no limit
    journal.write_ledger(journal.ledger.replace(searched=(*journal.ledger.searched, limit)))
    return best


class SearchQueue(TrialQueue):
    def __init__(self, session: Session, most_trials: float) -> None:
        earlier = session.journal.trials("search")
        if not any(trial.outcome == "completed" for trial in earlier):
            # What failed them all may have been mended, so their configurations are new again.
            earlier = [trial for trial in earlier if trial.outcome != "failed"]
        super().__init__(session, "search", earlier, session.plan.threads)
        self.expected_trials, self.proposed, self.is_used_up = most_trials, len(earlier), False
        self.proposer = Proposer(session.plan, session.journal, earlier)
        self.ended = [trial for trial in earlier if trial.outcome != "running"]
        self._measure()  # first, since the executor's start takes time that cannot be shared
        self._training_seconds = session.budget.training_seconds

    def next_trial(self) -> Trial | None:
        if self.waiting:
            return super().next_trial()
        if self.proposed >= self.expected_trials or (self.proposed and not self._another_fits()):
            return None
        trial = self.proposer.propose()
        self.proposed, self.is_used_up = self.proposed + 1, trial is None
        return trial

    def rungs(self, trial: Trial) -> tuple[int, ...]:
        return self.session.plan.rungs_of(trial.job)

    def prunes(self, trial: Trial, epoch: int) -> bool:
        return is_too_weak(self.session.plan, trial, epoch, self.session.journal.trials("search"))

    def on_end(self, trial: Trial) -> None:
        self.proposer.learn(trial)
        self.ended.append(trial)
        if len(self.ended) == HOPELESS_AFTER and all(t.outcome == "failed" for t in self.ended):
            raise SearchFailed(f"The first {HOPELESS_AFTER} trials all failed: {trial.reason}")
        if trial.outcome == "completed" and self.session.budget.is_timed:
            self._measure()

    def is_out_of_time(self) -> bool:
        deadlines = self._deadlines()
        if deadlines.to_finish > 0:
            return False
        # A result takes a completed trial, and the first one, which drops nothing, as its rival.
        has_completed = any(trial.outcome == "completed" for trial in self.ended)
        first_job = self.session.plan.first_job
        if has_completed and any(trial.job == first_job for trial in self.ended):
            return deadlines.for_leader < 0 or not self._is_leader_unfinished()
        has_score = any(trial.history for trial in self.session.journal.trials("search"))
        return deadlines.without_result < 0 and has_score

    def _is_leader_unfinished(self) -> bool:
        """Stopping the likely winner shortly before its end would throw the search away."""
        trials = [t for t in self.session.journal.trials("search") if self._has_passed_rungs(t)]
        leader = max(trials, key=lambda t: t.signed_score_at(self.rungs(t)[-1]), default=None)
        return leader is not None and leader.outcome == "running"

    def _has_passed_rungs(self, trial: Trial) -> bool:
        return bool(rungs := self.rungs(trial)) and len(trial.history) >= rungs[-1]

    def _another_fits(self) -> bool:
        """Whether a usual trial that began now would finish, should ASHA let it."""
        lengths = [
            trial.latest.seconds / trial.share for trial in self.ended[-20:] if trial.history
        ]
        return fmean(lengths or [0]) < self._deadlines().to_begin

    def _measure(self) -> None:
        best = best_of(trial for trial in self.ended if trial.outcome == "completed")
        self._timings = Timings.of(best, self.session.plan) if best else None
        self._devices = self.session.executor.devices()

    def _deadlines(self) -> SearchDeadlines:
        budget = self.session.budget
        return budget.search_deadlines(self._training_seconds, self._timings, self._devices)


def _best(trials: list[Trial]) -> Trial:
    if best := best_of(trials):
        return best
    raise SearchFailed(f"No trial completed ({tally(trials)}). The last: {trials[-1].reason}.")

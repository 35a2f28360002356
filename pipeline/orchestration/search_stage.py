"""The first stage: TPE proposes and ASHA stops the weak, until the trials or the time run out."""

import math
from statistics import fmean

from pipeline.errors import SearchFailed
from pipeline.orchestration.asha import Asha
from pipeline.orchestration.planning import CLOSING_SECONDS, SEARCH_SHARE, most_final_epochs
from pipeline.orchestration.proposer import Proposer
from pipeline.orchestration.session import Session
from pipeline.orchestration.tuning import Policy
from pipeline.record.trial import Trial

HOPELESS_AFTER = 5  # failures, with no success
OVERRUN = 0.15  # of --time, that running trials may borrow from the final stage


class SearchPolicy(Policy):
    def __init__(self, session: Session, most_trials: float) -> None:
        earlier = session.journal.trials("search")
        super().__init__([trial for trial in earlier if trial.outcome == "running"])
        self.session, self.rungs, self.most_trials = session, session.plan.rungs, most_trials
        self.proposer, self.asha = (
            Proposer(session.plan, session.journal),
            Asha(self.rungs, earlier),
        )
        self.begun, self.used_up = len(earlier), False
        self.ended = [trial for trial in earlier if trial.outcome != "running"]
        self._noted = self._final_seconds = 0.0
        self._usable = max(
            (session.options.time or 0) - session.seconds_since_launch - CLOSING_SECONDS, 0
        )
        self._reserve_for_final()

    def next_trial(self) -> Trial | None:
        if self.waiting:
            return self.waiting.pop(0)
        if self.begun >= self.most_trials or (self.begun and not self._has_time_for_another()):
            return None
        trial = self.proposer.propose()
        self.begun, self.used_up = self.begun + 1, trial is None
        return trial

    def prunes(self, trial: Trial, epoch: int) -> bool:
        return self.asha.stops(trial, epoch)

    def learn(self, trial: Trial) -> None:
        self.proposer.learn(trial)
        self.ended.append(trial)
        if len(self.ended) == HOPELESS_AFTER and all(t.outcome == "failed" for t in self.ended):
            raise SearchFailed(f"The first {HOPELESS_AFTER} trials all failed: {trial.reason}")
        if trial.outcome == "completed":
            self._reserve_for_final()

    def is_out_of_time(self) -> bool:
        """Trials that overrun by far stay unfinished, as long as there is a result without them."""
        session = self.session
        if session.seconds_used > self._noted + 5:
            self._noted = session.seconds_used
            session.journal.set_note("search", "seconds", self._noted)
        if not session.options.time or self._seconds_left() > -self._overrun():
            return False
        needed = session.plan.epochs if session.options.final_epochs == 0 else 1
        return any(len(trial.history) >= needed for trial in session.journal.trials("search"))

    def _has_time_for_another(self) -> bool:
        """Whether a trial begun now would finish, should ASHA let it."""
        if not self.session.options.time:
            return True
        seconds_an_epoch = [
            trial.metrics["seconds"] / len(trial.history)
            for trial in self.ended[-20:]
            if trial.history
        ]
        whole = self.session.plan.epochs * fmean(seconds_an_epoch or [0])
        return whole < self._seconds_left() + self._overrun() / 2

    def _seconds_left(self) -> float:
        return self.session.seconds_left - self._final_seconds - CLOSING_SECONDS

    def _overrun(self) -> float:
        options = self.session.options
        return 0 if options.final_epochs is not None else OVERRUN * self._usable

    def _reserve_for_final(self) -> None:
        """Its share of the time, or less if its epochs need less."""
        options, plan = self.session.options, self.session.plan
        completed = [trial for trial in self.ended if trial.outcome == "completed"]
        needed = 0 if options.final_epochs == 0 else math.inf
        if completed:
            leader = max(completed, key=lambda trial: trial.standing).metrics
            images = (plan.data.train + plan.data.val) * most_final_epochs(options.final_epochs)
            needed = images * leader["seconds"] / leader["images"] / self.session.devices.lanes
        self._final_seconds = min(needed, (1 - SEARCH_SHARE) * self._usable)

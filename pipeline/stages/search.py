"""The first stage: TPE proposes and ASHA stops the weak, until the trials or the time run out."""

from statistics import fmean

from pipeline.errors import SearchFailed
from pipeline.record.trial import Trial, leader_of, tally
from pipeline.stages.asha import Asha
from pipeline.stages.policy import Policy
from pipeline.stages.proposer import Proposer
from pipeline.stages.session import Session
from pipeline.wording import counted

HOPELESS_AFTER = 5  # failures, with no success
FEW_TRIALS = 4
UNLIMITED = 10**9


def search(session: Session) -> Trial:
    """Returns the leader."""
    options, journal = session.options, session.journal
    trials = options.trials or (UNLIMITED if options.time else session.plan.trials)
    seconds = options.time or UNLIMITED
    spent = journal.note("budgets_spent", [])
    if not any(trials <= had_trials and seconds <= had_time for had_trials, had_time in spent):
        policy = SearchPolicy(session, trials, extends=bool(spent))
        session.run("search", policy, trials, session.plan.threads)
        if policy.used_up and session.plan.space.varied:
            session.display.say("The space is used up: every configuration in it has been tried.")
        elif options.time and len(policy.ended) < min(FEW_TRIALS, trials):
            session.display.say(
                f"--time left room for only {counted(len(policy.ended), 'trial')}, so little was "
                "searched. A larger --time goes on from here; with a new --out, its trials "
                "are longer too."
            )
        _leader(journal.trials("search"))  # a search with no result has not spent its budget
        journal.set_note("budgets_spent", [*spent, [trials, seconds]])
    return _leader(journal.trials("search"))


class SearchPolicy(Policy):
    def __init__(self, session: Session, most_trials: int, extends: bool) -> None:
        earlier = session.journal.trials("search")
        if not any(trial.outcome == "completed" for trial in earlier):
            # What failed them all may have been mended, so their configurations are new again.
            earlier = [trial for trial in earlier if trial.outcome != "failed"]
        super().__init__(earlier)
        self.session, self.budget, self.most_trials = session, session.budget, most_trials
        self.proposer = Proposer(session.plan, session.journal, earlier)
        self.asha = Asha(session.plan, earlier)
        self.begun, self.used_up = len(earlier), False
        self.ended = [trial for trial in earlier if trial.outcome != "running"]
        self.devices = session.devices  # starts Ray, which takes time that cannot be shared
        self.shared = self.budget.to_share(anew=extends)
        self.later = self._needed_later()

    def next_trial(self) -> Trial | None:
        if self.waiting:
            return super().next_trial()
        if self.begun >= self.most_trials or (self.begun and not self._has_time_for_another()):
            return None
        trial = self.proposer.propose()
        self.begun, self.used_up = self.begun + 1, trial is None
        return trial

    def rungs(self, trial: Trial) -> tuple[int, ...]:
        return self.session.plan.rungs_of(trial.job)

    def prunes(self, trial: Trial, epoch: int) -> bool:
        return self.asha.stops(trial, epoch)

    def learn(self, trial: Trial) -> None:
        self.proposer.learn(trial)
        self.ended.append(trial)
        if len(self.ended) == HOPELESS_AFTER and all(t.outcome == "failed" for t in self.ended):
            raise SearchFailed(f"The first {HOPELESS_AFTER} trials all failed: {trial.reason}")
        if trial.outcome == "completed":
            self.later = self._needed_later()

    def is_out_of_time(self) -> bool:
        """Trials that overrun by far stay unfinished, if there is a result without them."""
        if self._has_seconds(0, borrowing=1):
            return False
        has_result = any(trial.outcome == "completed" for trial in self.ended)
        if has_result and any(trial.job == self.asha.baseline for trial in self.ended):
            return True
        # Until then they may borrow more: later stages need a result, and it needs a rival.
        is_late = self.session.options.final_epochs != 0 and self.budget.left < self.shared / 2
        return is_late and any(trial.history for trial in self.session.journal.trials("search"))

    def _has_time_for_another(self) -> bool:
        """Whether a usual trial that began now would finish, should ASHA let it."""
        lengths = [t.metrics["seconds"] / t.share for t in self.ended[-20:] if t.history]
        return self._has_seconds(fmean(lengths or [0]), borrowing=0.5)

    def _has_seconds(self, seconds: float, borrowing: float) -> bool:
        if not self.session.options.time:
            return True
        return seconds < self.budget.for_searching(self.shared, self.later, borrowing)

    def _needed_later(self) -> float:
        if not self.session.options.time:
            return 0
        leader = leader_of(trial for trial in self.ended if trial.outcome == "completed")
        return self.budget.needed_later(self.shared, leader, self.session.plan, self.devices)


def _leader(trials: list[Trial]) -> Trial:
    if leader := leader_of(trials):
        return leader
    raise SearchFailed(f"No trial completed ({tally(trials)}). The last: {trials[-1].reason}.")

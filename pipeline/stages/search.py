"""The first stage: TPE proposes and ASHA stops the weak, until the trials or the time run out."""

import math
from statistics import fmean

from pipeline.errors import SearchFailed
from pipeline.record.trial import Trial, leader_of, ranked, tally
from pipeline.stages import shares
from pipeline.stages.asha import Asha
from pipeline.stages.policy import Policy
from pipeline.stages.proposer import Proposer
from pipeline.stages.session import Session
from pipeline.wording import counted

HOPELESS_AFTER = 5  # failures, with no success
OVERRUN = 0.15  # of the time, that running trials may borrow from the final stage
FEW_TRIALS = 4
UNLIMITED = 10**9


def search(session: Session) -> Trial:
    """Returns the leader."""
    options, journal = session.options, session.journal
    trials = options.trials or (UNLIMITED if options.time else session.plan.trials)
    seconds = options.time or UNLIMITED
    spent = journal.note("budgets_spent", [])
    if not any(trials <= had[0] and seconds <= had[1] for had in spent):
        policy = SearchPolicy(session, trials, extends=bool(spent))
        session.run("search", policy, trials, session.plan.threads)
        if policy.used_up and session.plan.space.varied:
            session.display.say("The space is used up: every configuration in it has been tried.")
        elif options.time and len(policy.ended) < min(FEW_TRIALS, trials):
            session.display.say(
                f"--time left room for only {counted(len(policy.ended), 'trial')}, so little was "
                "searched. The same command with a larger --time goes on from here."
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
        self.session, self.devices, self.most_trials = session, session.devices, most_trials
        self.proposer = Proposer(session.plan, session.journal, earlier)
        self.asha = Asha(session.plan, earlier)
        self.begun, self.used_up = len(earlier), False
        self.ended = [trial for trial in earlier if trial.outcome != "running"]
        # An interrupted search keeps its shares. An extension shares out the time that it adds.
        whole = (session.options.time or 0) - session.seconds_since_launch
        seconds = min(whole, session.seconds_left) if extends else whole
        self.usable = shares.training_seconds(session.options, seconds)
        self.reserved = self._needed_later()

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
        if trial.outcome == "completed" and self.session.options.time:
            self.reserved = self._needed_later()

    def is_out_of_time(self) -> bool:
        """Trials that overrun by far stay unfinished, if there is a result without them."""
        if self._seconds_left() + self._overrun() > 0:
            return False
        if any(trial.outcome == "completed" for trial in self.ended):
            return True
        # Until one completes they may borrow more, since the later stages build on it.
        session = self.session
        is_late = session.options.final_epochs != 0 and session.seconds_left < self.usable / 2
        return is_late and any(trial.history for trial in session.journal.trials("search"))

    def _has_time_for_another(self) -> bool:
        """Whether a trial begun now would finish, should ASHA let it."""
        lengths = [t.metrics["seconds"] / t.share for t in self.ended[-20:] if t.history]
        return fmean(lengths or [0]) < self._seconds_left() + self._overrun() / 2

    def _seconds_left(self) -> float:
        session = self.session
        return session.seconds_left - self.reserved - shares.later_overhead(session.options)

    def _overrun(self) -> float:
        return OVERRUN * self.usable * (self.session.options.final_epochs is None)

    def _needed_later(self) -> float:
        """Seconds for the later stages. The final one gets its share, or less if it needs less."""
        options, data, devices = self.session.options, self.session.plan.data, self.devices
        choosing = shares.choosing_share(options) * self.usable
        confirm, final = choosing / 2 * bool(options.confirm), math.inf
        if completed := [trial for trial in self.ended if trial.outcome == "completed"]:
            leader = ranked(completed)[0]
            confirm = shares.confirm_seconds(
                leader, options.confirm, devices.capacity(), devices.lanes
            )
            images = (data.train + data.val) * shares.most_final_epochs(options)
            final = shares.seconds_for(leader, images) / devices.lanes
        # A new final model replaces the last one, so it must not get less time than that had.
        replaced = [t.metrics.get("seconds", 0) for t in self.session.journal.trials("final")]
        return min(confirm, choosing / 2) + min(final, max([self.usable - choosing, *replaced]))


def _leader(trials: list[Trial]) -> Trial:
    if leader := leader_of(trials):
        return leader
    raise SearchFailed(f"No trial completed ({tally(trials)}). The last: {trials[-1].reason}.")

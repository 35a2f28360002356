"""How --time is shared among the stages. docs/search.md tells the same in words."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.planning.devices import Devices
from pipeline.planning.limits import Limits
from pipeline.planning.regime import Regime
from pipeline.record.ledger import FinalRequest, Ledger, ProbeDecision, SearchLimit, SeedDecision
from pipeline.record.plan import Plan
from pipeline.record.trial import Trial

MOST_CONFIRMING = 0.5  # of what the search leaves
OVERRUN = 0.15  # of the time, that the search's last trials may borrow from the final stage
FEWEST_SEEDS = 2  # that can tell luck from effect
STAGE_SECONDS = 1.0  # to start a stage's processes
CLOSING_SECONDS = 2.5  # to write the results and shut down


class Timings(NamedTuple):
    """Seconds that one model takes, in one lane."""

    trial: float
    confirm_trial: float  # which also scores test images, clean and stressed
    final_epoch: float
    test_split: float

    @classmethod
    def of(cls, trial: Trial, plan: Plan, images_a_second: float | None = None) -> "Timings":
        """By default at the speed that `trial` had."""
        images, data, cost = trial.latest.images, plan.data, plan.cost(trial.params)
        each = 1 / images_a_second if images_a_second else trial.latest.seconds / images
        scoring = cost.flops / cost.train_flops  # removal and frozen blocks speed up only training
        scored = min(plan.eval_size or data.test, data.test)
        return cls(
            trial=each * images,
            confirm_trial=each * (images + 2 * scoring * scored),
            final_epoch=each * plan.refit_size,
            test_split=each * scoring * plan.evaluation_size,
        )


class SearchDeadlines(NamedTuple):
    """In seconds from now."""

    to_begin: float  # a new trial begins only if a usual one would finish by then
    to_finish: float  # trials stay unfinished then, if there is a result without them
    for_leader: float  # but the one that leads at the last rung may go on until then
    without_result: (
        float  # all stop, even if there is no result, so that later stages get some time
    )


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A command's time as it stands at one moment. Without --time it is endless."""

    limits: Limits
    choosing_share: float
    most_final_passes: int
    ledger: Ledger
    earlier: float = 0  # seconds that earlier runs spent on searching and confirming
    elapsed: float = 0  # in this run
    reserved: float = 0  # for a final model, since it replaces one that had as long

    @classmethod
    def at_launch(
        cls, limits: Limits, regime: Regime, ledger: Ledger, finals: list[Trial]
    ) -> "Budget":
        last = next((trial for trial in reversed(finals) if trial.outcome == "completed"), None)
        reserved = 0.0
        if last and last.origin.final and limits.final_epochs in (None, last.origin.final.epochs):
            reserved = last.latest.seconds
        return cls(
            limits=limits,
            choosing_share=limits.choosing_share(regime.choosing_share),
            most_final_passes=regime.most_final_passes,
            ledger=ledger,
            earlier=ledger.seconds,
            reserved=reserved,
        )

    @property
    def is_timed(self) -> bool:
        return self.limits.seconds is not None

    @property
    def spent(self) -> float:
        return self.earlier + self.elapsed

    @property
    def left(self) -> float:
        return (self.limits.seconds or math.inf) - self.spent

    @property
    def timing_seconds(self) -> float:
        """For measuring a model's throughput."""
        return min(max(self.left / 80, 0.8), 5)

    @property
    def training_seconds(self) -> float:
        """For all stages. A resumed search shares the whole time, and an extended one the rest."""
        seconds = self.left if self.ledger.searched else self.left + self.earlier
        return max(seconds - STAGE_SECONDS - self._later_overhead, seconds / 4, 1)

    # The probe stage

    def settled_probing(self) -> ProbeDecision | None:
        """One made for as much time or more stands."""
        seconds = self.limits.seconds or math.inf
        earlier = (each for each in self.ledger.probing if (each.seconds or math.inf) >= seconds)
        return next(earlier, None)

    # The search stage

    def search_limit(self, default_trials: int) -> SearchLimit:
        trials = self.limits.trials or (None if self.is_timed else default_trials)
        return SearchLimit(trials=trials, seconds=self.limits.seconds)

    def has_reached(self, limit: SearchLimit) -> bool:
        return any(
            (limit.trials or math.inf) <= (reached.trials or math.inf)
            and (limit.seconds or math.inf) <= (reached.seconds or math.inf)
            for reached in self.ledger.searched
        )

    def search_deadlines(
        self, training_seconds: float, best: Timings | None, devices: Devices
    ) -> SearchDeadlines:
        """`training_seconds` is as it stood when the stage began."""
        if not self.is_timed:
            return SearchDeadlines(math.inf, math.inf, math.inf, math.inf)
        usable = self.left - self._later_overhead
        own = usable - self._needed_later(training_seconds, best, devices)
        may_borrow = self.limits.final_epochs is None and not self.reserved
        overrun = OVERRUN * training_seconds if may_borrow else 0
        has_final = self.limits.final_epochs != 0
        return SearchDeadlines(
            to_begin=min(own + overrun / 2, usable - self.reserved),
            to_finish=min(own + overrun, usable - self.reserved),
            for_leader=min(own + 2 * overrun, usable - self.reserved),
            without_result=self.left - training_seconds / 2 if has_final else math.inf,
        )

    # The confirm stage

    def settled_seeds(self, best_trial: int) -> int | None:
        """None if that is still to be worked out."""
        if not self.is_timed:
            return self.limits.seeds
        for decision in self.ledger.seeds:
            if decision.replace(needed=None) == self.seed_decision(best_trial, decision.granted):
                return decision.granted
        return None

    def affordable_seeds(self, best: Timings, devices: Devices) -> int:
        """As many of --confirm as fit, or none."""
        usable = self.left - self._later_overhead - best.test_split / devices.lanes
        share = 1 if self.limits.final_epochs == 0 else MOST_CONFIRMING
        room = min(share * usable, usable - self.reserved)
        counts = range(self.limits.seeds, FEWEST_SEEDS - 1, -1)
        return next((seeds for seeds in counts if _confirming(seeds, best, devices) <= room), 0)

    def time_for_verdict(self, best: Timings, devices: Devices) -> float:
        """The least --time that would leave room for the fewest seeds."""
        confirming = _confirming(FEWEST_SEEDS, best, devices) / MOST_CONFIRMING
        return self.spent + confirming + best.test_split + self._later_overhead

    def seed_decision(self, best_trial: int, granted: int) -> SeedDecision:
        asked, seconds = self.limits.seeds, self.limits.seconds
        return SeedDecision(best_trial=best_trial, asked=asked, seconds=seconds, granted=granted)

    # The final stage

    def final_request(self, winner: int) -> FinalRequest:
        limits = self.limits
        return FinalRequest(winner=winner, epochs=limits.final_epochs, seconds=limits.seconds)

    def has_more_time_than(self, final_trial: int, request: FinalRequest) -> bool:
        """Than that trial was sized for, and than has since been found too little to replace it."""
        tried = self.ledger.final_kept.get(final_trial, request.seconds or 0)
        return (self.limits.seconds or 0) > tried

    def ledger_keeping(self, final_trial: int) -> Ledger:
        kept = self.ledger.final_kept | {final_trial: self.limits.seconds}
        return self.ledger.replace(final_kept=kept)

    def final_passes(self, winner: Timings, is_new_winner: bool) -> float:
        """Over the data, in the time that is left, and never less training than the winner had."""
        seconds = self.left - STAGE_SECONDS - CLOSING_SECONDS - winner.test_split
        if is_new_winner:  # its model must replace the last, so it is late rather than short
            seconds = max(seconds, min(self.reserved, self.limits.seconds or math.inf))
        return min(max(seconds, winner.trial) / winner.final_epoch, self._most_final_epochs)

    @property
    def _most_final_epochs(self) -> int:
        return (
            self.most_final_passes if self.limits.final_epochs is None else self.limits.final_epochs
        )

    @property
    def _later_overhead(self) -> float:
        later_stages = bool(self.limits.seeds) + (self.limits.final_epochs != 0)
        return later_stages * STAGE_SECONDS + CLOSING_SECONDS

    def _needed_later(
        self, training_seconds: float, best: Timings | None, devices: Devices
    ) -> float:
        """For the confirm and final stages: their shares, or less if that will do."""
        choosing = self.choosing_share * training_seconds
        confirming = choosing / 2 if self.limits.seeds else 0
        final = max(training_seconds - choosing, self.reserved)
        if best:
            confirming = min(confirming, _confirming(self.limits.seeds, best, devices))
            final = min(final, self._most_final_epochs * best.final_epoch / devices.lanes)
        return confirming + final


def _confirming(seeds: int, best: Timings, devices: Devices) -> float:
    """The best trial was timed on a busy device. Lanes that stay empty speed up the others."""
    return math.ceil(2 * seeds / devices.count) / devices.lanes * best.confirm_trial

"""The clock of --time, and each stage's share of it."""

import math
import time
from typing import TYPE_CHECKING

from pipeline.options import Options
from pipeline.record.journal import Journal
from pipeline.record.plan import Plan
from pipeline.record.trial import Trial

if TYPE_CHECKING:
    from pipeline.orchestration.devices import Devices

CHOOSING_SHARE = 0.3  # for search and confirm; the final model gains more from the rest
MOST_CONFIRMING = 0.5  # of what the search leaves
OVERRUN = 0.15  # of the time, that the search's last trials may borrow from the final stage
MOST_FINAL_EPOCHS = 1_000  # more add nothing, so the search gets the time instead
SCORING = 1 / 3  # what scoring an image costs, beside training on it
STAGE_SECONDS = 2.5  # to start a stage's processes
CLOSING_SECONDS = 2.0  # to write the results and shut down


def choosing_share(options: Options) -> float:
    return 0.95 if options.final_epochs == 0 else CHOOSING_SHARE


def seconds_for(trial: Trial, images: float) -> float:
    """To train on `images`, at the pace that `trial` had."""
    return images * trial.metrics["seconds"] / trial.metrics["images"]


class Budget:
    """Without --time it is endless. `launched` is by the monotonic clock."""

    def __init__(self, options: Options, journal: Journal, launched: float) -> None:
        self._options, self._journal, self._launched = options, journal, launched
        self._earlier = self._noted = journal.note("seconds", 0.0)
        self._whole = options.time or math.inf
        later_stages = bool(options.confirm) + (options.final_epochs != 0)
        self._later_overhead = later_stages * STAGE_SECONDS + CLOSING_SECONDS
        self.most_final_epochs = (
            MOST_FINAL_EPOCHS if options.final_epochs is None else options.final_epochs
        )
        # A new final model replaces the last one, so it must not get less time than that had.
        finals = [trial for trial in journal.trials("final") if trial.outcome == "completed"]
        is_replaced = finals and options.final_epochs in (None, finals[-1].origin.get("epochs"))
        self._final_floor = finals[-1].metrics["seconds"] if is_replaced else 0.0

    @property
    def left(self) -> float:
        """Earlier runs' searching and confirming count against --time, but not their final."""
        return self._whole - self._spent

    def note(self) -> None:
        """Record the time spent, for the next run."""
        if self._spent >= self._noted + 2:
            self._noted = self._spent
            self._journal.set_note("seconds", round(self._noted, 1))

    def to_share(self, anew: bool) -> float:
        """Seconds for training in all stages: of what is left, or as if no run had gone before."""
        seconds = self.left if anew else self.left + self._earlier
        return max(seconds - STAGE_SECONDS - self._later_overhead, seconds / 4, 1)

    def for_searching(self, shared: float, later: float, borrowing: float) -> float:
        """What the search may still use, if `later` stages need that much of `shared`.

        `borrowing` is how much of the overrun it takes from them, from 0 to 1.
        """
        may_borrow = self._options.final_epochs is None and not self._final_floor
        borrowed = borrowing * OVERRUN * shared if may_borrow else 0
        return min(self.left - self._later_overhead - later + borrowed, self._spare)

    def needed_later(
        self, shared: float, leader: Trial | None, plan: Plan, devices: "Devices"
    ) -> float:
        """For the confirm and final stages: their parts of `shared`, or less if that will do."""
        choosing = choosing_share(self._options) * shared
        seeds = self._options.confirm
        confirming = choosing / 2 if seeds else 0
        final = max(shared - choosing, self._final_floor)
        if leader:
            images = (plan.data.train + plan.data.val) * self.most_final_epochs
            confirming = min(confirming, self._confirming(seeds, leader, plan, devices))
            final = min(final, seconds_for(leader, images) / devices.lanes)
        return confirming + final

    def confirm_seeds(self, leader: Trial, plan: Plan, devices: "Devices") -> int:
        """As many of --confirm as fit. A verdict takes two, so one is none."""
        exam = seconds_for(leader, SCORING * plan.data.test) / devices.lanes
        share = 1 if self._options.final_epochs == 0 else MOST_CONFIRMING
        room = min(share * (self.left - self._later_overhead - exam), self._spare - exam)
        counts = range(self._options.confirm, 1, -1)
        return next((n for n in counts if self._confirming(n, leader, plan, devices) <= room), 0)

    def final_images(self, images_a_second: float, plan: Plan, is_new_winner: bool) -> float:
        """That a final model can train on, with time left for its test score."""
        seconds = self.left - STAGE_SECONDS - CLOSING_SECONDS
        images = images_a_second * seconds - SCORING * plan.data.test
        # A new winner's model must replace the last one, so it would rather be late than short.
        floor = min(self._final_floor, self._whole) if is_new_winner else 0
        return max(images, images_a_second * floor)

    @property
    def _spent(self) -> float:
        return self._earlier + time.monotonic() - self._launched

    @property
    def _spare(self) -> float:
        """Beyond what the final model must have."""
        return self.left - self._later_overhead - self._final_floor

    @staticmethod
    def _confirming(seeds: int, leader: Trial, plan: Plan, devices: "Devices") -> float:
        """The leader was timed on a busy device. Lanes that stay empty speed up the others."""
        tested = min(plan.eval_size or math.inf, plan.data.test)  # clean, and stressed
        each = leader.metrics["seconds"] + seconds_for(leader, 2 * SCORING * tested)
        cards = devices.capacity() // devices.lanes or 1
        return math.ceil(2 * seeds / cards) / devices.lanes * each

"""A live table and progress bar on a terminal, and plain lines anywhere else."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from pipeline.record.journal import Journal
from pipeline.record.plan import Plan
from pipeline.record.trial import Stage, Trial, ranked
from pipeline.terminal.tables import Leaderboard
from pipeline.wording import TRIAL_NAMES, counted, duration

QUIET_SECONDS = 30  # of plain output, after which a running trial says where it is


class Display:
    def __init__(self, quiet: bool = False) -> None:
        # In a notebook, rich would give each line a block of HTML, out of reach of any redirection.
        self.console = Console(
            markup=False, highlight=False, emoji=False, quiet=quiet, force_jupyter=False
        )
        if not self.console.is_terminal:
            self.console.width = 200
        self._shares: dict[str, float] = {}  # of the running trials, by uid
        self._spoke, self._has_explained = -math.inf, False

    def say(self, *parts: RenderableType) -> None:
        """On a terminal, a string wraps between words. A `Text` is printed as it is."""
        unwrapped = Text if self.console.is_terminal else (Text, str)
        for part in parts:
            self.console.print(part, soft_wrap=isinstance(part, unwrapped))

    def warn(self, *messages: str) -> None:
        """Even a quiet search says these."""
        if self.console.quiet:
            sys.stderr.writelines(f"{message}\n" for message in messages)
        self.say(*messages)

    def follow(self, plan: Plan, journal: Journal, seconds_left: Callable[[], float]) -> None:
        self._plan, self._journal, self._seconds_left = plan, journal, seconds_left

    @contextmanager
    def stage(self, stage: Stage, trials: float) -> Iterator[None]:
        began = time.monotonic()
        ended = sum(trial.outcome != "running" for trial in self._journal.trials(stage))
        self._ended_before = 0 if stage == "search" else ended  # only a search's budget is a total
        live = Live(
            get_renderable=lambda: self._frame(stage, trials, time.monotonic() - began),
            console=self.console,
            transient=True,
            refresh_per_second=2,
        )
        with live if self.console.is_terminal else nullcontext():
            yield
        self._shares.clear()

    def advance(self, trial: Trial, share: float) -> None:
        self._shares[trial.uid] = share
        is_quiet = time.monotonic() - self._spoke > QUIET_SECONDS
        if is_quiet and (trial.history or (share and trial.job.backbone)):
            self._line(trial)

    def finish(self, trial: Trial) -> None:
        self._shares.pop(trial.uid, None)
        self._line(trial)

    def _line(self, trial: Trial) -> None:
        self._spoke = time.monotonic()
        has_trouble = trial.outcome in ("failed", "diverged")
        if self.console.is_terminal and not has_trouble:
            return
        if not self._has_explained:
            self.say(TRIAL_NAMES)
            self._has_explained = True
        epochs, metric = f"epoch {len(trial.history)}/{trial.job.epochs}", trial.job.metric
        if trial.outcome == "running" and not trial.history:
            epochs = f"{self._shares[trial.uid]:.0%} done"
        elif trial.job.probe_depths:
            epochs = f"depth {trial.params.depth}"
        line = f"{trial.name:<26}{trial.outcome:<10}{epochs:<13}"
        if trial.score is not None:
            line += f"  {metric.name} {metric.format(trial.score)}"
        if has_trouble:
            self.warn(f"{line}  {trial.reason}")
        else:
            self.say(line.rstrip())

    def _frame(self, stage: Stage, planned: float, seconds: float) -> RenderableType:
        trials, shares = self._journal.trials(stage), dict(self._shares)
        running = [trial for trial in trials if trial.uid in shares]
        ended = [trial for trial in trials if trial.outcome != "running"][self._ended_before :]
        done = (len(ended) + sum(shares.values())) / planned
        left = max(self._seconds_left(), 0)
        if stage == "search" and left < math.inf:
            done = max(done, seconds / (seconds + left))
        status = [f"{counted(len(ended), 'trial')} ended"] if stage == "search" else []
        status += (
            [duration(seconds), f"{duration(left)} left"]
            if left < math.inf
            else [duration(seconds)]
        )
        bar = Table.grid(padding=(0, 2))
        bar.add_row(stage, ProgressBar(1, done, 32), ", ".join(status))
        return Group("", Leaderboard(self._plan, [*ranked(ended)[:5], *running[:12]]), "", bar)

from pipeline.record.trial import Trial


class Policy:
    """What a stage decides while Tune runs it. This one runs the given trials, each to its end."""

    def __init__(self, trials: list[Trial]) -> None:
        self.waiting = [trial for trial in trials if trial.outcome == "running"]

    def next_trial(self) -> Trial | None:
        return self.waiting.pop(0) if self.waiting else None

    def rungs(self, trial: Trial) -> tuple[int, ...]:
        """The epochs after which `trial` waits to hear whether it goes on."""
        return ()

    def prunes(self, trial: Trial, epoch: int) -> bool:
        return False

    def learn(self, trial: Trial) -> None:
        """Called when a trial has ended. May raise to stop the search."""

    def is_out_of_time(self) -> bool:
        return False

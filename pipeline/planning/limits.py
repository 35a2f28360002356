"""The flags that bound a search, and that a later command may raise."""

from dataclasses import dataclass, replace

from pipeline.options import Options

SHARE_WITHOUT_FINAL = 0.95  # for search and confirm, under --final-epochs 0


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a command asks for. None leaves it to us."""

    seconds: float | None = None
    trials: int | None = None
    seeds: int = 3
    final_epochs: int | None = None
    epochs: int | None = None

    @classmethod
    def of(cls, options: Options) -> "Limits":
        return cls(
            seconds=options.time,
            trials=options.trials,
            seeds=options.confirm,
            final_epochs=options.final_epochs,
            epochs=options.epochs,
        )

    @property
    def leave_the_length_open(self) -> bool:
        return {self.seconds, self.trials, self.epochs, self.final_epochs} == {None}

    def assuming(self, seconds: float | None) -> "Limits":
        return replace(self, seconds=seconds) if self.leave_the_length_open else self

    def choosing_share(self, usual: float) -> float:
        """Of the time, for the search and confirm stages."""
        return SHARE_WITHOUT_FINAL if self.final_epochs == 0 else usual

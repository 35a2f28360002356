"""The flags that bound a search, and that a later command may raise."""

from dataclasses import dataclass

from pipeline.options import Options

SHARE_WITHOUT_FINAL = 0.95  # for search and confirm, under --final-epochs 0


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a command asks for. None leaves it to us."""

    seconds: float | None = None
    trials: int | None = None
    seeds: int = 3
    final_epochs: int | None = None

    @classmethod
    def of(cls, options: Options) -> "Limits":
        return cls(
            seconds=options.time,
            trials=options.trials,
            seeds=options.confirm,
            final_epochs=options.final_epochs,
        )

    def choosing_share(self, usual: float) -> float:
        """Of the time, for the search and confirm stages."""
        return SHARE_WITHOUT_FINAL if self.final_epochs == 0 else usual

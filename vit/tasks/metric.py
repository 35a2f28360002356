"""How a score is named, ranked and written."""

from dataclasses import dataclass

Scores = dict[str, float]  # by the metric's name


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    is_share: bool = True  # of images, so it lies in 0-1 and is written in percent
    higher_is_better: bool = True

    def signed(self, value: float) -> float:
        """So that larger is better."""
        return value if self.higher_is_better else -value

    def format(self, value: float | None) -> str:
        if value is None:
            return ""
        return f"{value:.2%}" if self.is_share else f"{value:.5f}"

"""How a score is named, ranked and written."""

import math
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
        return f"{value:.2%}" if self.is_share else f"{value:,.{decimals(value)}f}"


def error_metric(name: str, title: str) -> Metric:
    return Metric(name, title, is_share=False, higher_is_better=False)


def decimals(value: float) -> int:
    """Five, or as many as suit a number in much larger or much smaller units."""
    power = math.floor(math.log10(abs(value))) if math.isfinite(value) and value else 0
    return max(4 - power, 0) if power > 0 else max(2 - power, 5)


def rounded(value: float) -> float:
    """As it is recorded."""
    return round(value, max(decimals(value), 5))

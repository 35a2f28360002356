"""Scores against settings, among the trials of one rung."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.analysis import figures
from pipeline.analysis.figures import BLUE, GREY, ORANGE, Figure, axis, dots, figure, lines
from pipeline.analysis.importance import Importance, importances, trials_needed
from pipeline.analysis.search_view import Rung, SearchView
from search_spaces.dimensions import Dimension, Range, Value

MOST_LEVELS = 7  # a setting with more values gets a continuous scale


@dataclass(frozen=True)
class Scale:
    """Where the trials and the ticks of one setting lie, from 0 to 1."""

    positions: list[float]
    ticks: dict[float, str]
    jitter: float = 0  # so that trials with the same value do not hide each other

    @classmethod
    def of(cls, values: list[Value | None], dimension: Dimension) -> "Scale":
        """A setting that has no effect lies apart, as `off`."""
        levels: list[Any] = sorted({value for value in values if value is not None})
        start = 1 / (min(len(levels), 5) + 1) if None in values else 0
        log = isinstance(dimension, Range) and dimension.log
        few = len(levels) <= MOST_LEVELS
        along = np.arange(len(levels)) if few else np.log(levels) if log else np.array(levels)
        along_axis = np.interp(along, along[[0, -1]], [start, 1]) if len(levels) > 1 else [0.5]
        position = {None: 0.0} | {
            a: round(float(b), 4) for a, b in zip(levels, along_axis, strict=False)
        }
        marks = (
            levels[np.abs(np.subtract(along_axis, at)).argmin()] for at in np.linspace(start, 1, 4)
        )
        ticks = {position[level]: str(level) for level in (levels if few else marks)}
        off = {0.0: "off"} if None in values else {}
        return cls([position[value] for value in values], off | ticks, few * 0.15 / len(position))


@dataclass(frozen=True)
class Comparison:
    rung: Rung
    importances: list[Importance]
    trials_needed: int
    slices: list[Figure]
    parallel: Figure


def compare(search: SearchView, rung: Rung) -> Comparison:
    space = search.plan.space
    tried = [trial.params.in_effect() for trial in rung.trials]
    settings = {name: [each.get(name) for each in tried] for name in space.varied}
    scales = {name: Scale.of(values, space.dimensions[name]) for name, values in settings.items()}
    return Comparison(
        rung,
        importances(settings, rung.scores),
        trials_needed(settings),
        [_slice(search, rung, name, scale) for name, scale in scales.items()],
        _parallel(search, rung, scales),
    )


def _span(rung: Rung) -> tuple[float, float]:
    """The lowest score and the distance to the highest. Where all tie, a hundredth below them."""
    spread = max(rung.scores) - min(rung.scores) or 0.01
    return max(rung.scores) - spread, spread


def _slice(search: SearchView, rung: Rung, name: str, scale: Scale) -> Figure:
    jitter = np.random.default_rng(0).uniform(-scale.jitter, scale.jitter, len(scale.positions))
    ticks = {"tickvals": [*scale.ticks], "ticktext": [*scale.ticks.values()]}
    low, spread = _span(rung)
    padded = [low - spread / 12, low + spread + spread / 12]
    return figure(
        dots(rung.trials, (jitter + scale.positions).round(3).tolist(), rung.scores, search.best),
        axis(name, range=[-0.12, 1.12], **ticks),
        figures.score_axis(search.plan.metric, titled=False) | {"range": padded},
        showlegend=False,
    )


def _parallel(search: SearchView, rung: Rung, scales: dict[str, Scale]) -> Figure:
    """Plotly's own parallel coordinates need WebGL, so these are lines."""
    metric, scores = search.plan.metric, np.array(rung.scores)
    best_first = np.argsort([-metric.signed(score) for score in rung.scores], kind="stable")
    low, spread = _span(rung)
    ticks = {at: metric.format(low + at * spread) for at in (0, 0.25, 0.5, 0.75, 1)}
    scales = scales | {metric.name: Scale(((scores - low) / spread).tolist(), ticks)}
    across, heights = (
        [*range(len(scales))],
        np.array([each.positions for each in scales.values()]).T,
    )
    jitters = np.array([each.jitter / 3 for each in scales.values()])
    heights += jitters * np.random.default_rng(0).uniform(-1, 1, heights.shape)

    quarter = -(-len(scores) // 4)
    is_best = np.array([trial is search.best for trial in rung.trials])[best_first]
    is_top = np.arange(len(scores)) < quarter
    groups = {
        "the rest": (best_first[~is_top & ~is_best], GREY, 1),
        "best quarter here": (best_first[is_top & ~is_best], BLUE, 1.5),
        "top of the leaderboard": (best_first[is_best], ORANGE, 3),
    }
    traces = [
        lines(
            [(across, row) for row in heights[chosen].round(3).tolist()],
            figures.faint(colour, len(chosen)),
            width,
            name=name,
            showlegend=True,
        )
        for name, (chosen, colour, width) in groups.items()
        if len(chosen)
    ]
    labels = [
        {"x": x, "y": y, "text": text, "showarrow": False, "xanchor": "left", "bgcolor": "#fffc"}
        for x, scale in enumerate(scales.values())
        for y, text in scale.ticks.items()
    ]
    room = [-0.5, len(scales) - 0.6]
    x_axis = axis("", tickvals=across, ticktext=[*scales], gridcolor="#475467", range=room)
    return figure(traces, x_axis, {"visible": False}, annotations=labels)

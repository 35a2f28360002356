"""Plotly figures as plain dicts: plotly.py would take longer to check them than we do to make them.

Only SVG traces are used, since WebGL is missing from many remote desktops and embedded frames.
"""

import html
from collections.abc import Iterable, Sequence
from typing import Any

from pipeline.analysis.search_view import outcome
from pipeline.record.trial import Trial
from vit.tasks.metric import Metric

Figure = dict[str, Any]
Trace = dict[str, Any]

BLUE, ORANGE, GREY, RED, TEAL = "#2563c9", "#e0710f", "#98a2b3", "#c8322b", "#0f9488"
COLOURS = {"pruned": GREY, "unfinished": TEAL, "failed": RED, "diverged": RED, "completed": BLUE}


def figure(traces: Iterable[Trace], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Figure:
    """What all figures share is in `templates/report.js`."""
    return {"data": list(traces), "layout": {"xaxis": x, "yaxis": y, **layout}}


def axis(title: str, **more: Any) -> dict[str, Any]:
    return {"title": {"text": title}, **more}


def score_axis(metric: Metric, titled: bool = True) -> dict[str, Any]:
    digits = ".1~%" if metric.is_share else ".4~f"
    return axis(metric.title if titled else "", tickformat=digits)


def lines(
    paths: Iterable[tuple[Sequence[float], Sequence[float]]],
    colour: str,
    width: float = 1.5,
    shape: str = "linear",
    **more: Any,
) -> Trace:
    """Many (x, y) paths as one trace with gaps: a trace for each would take seconds to draw."""
    x: list[float | None] = []
    y: list[float | None] = []
    for xs, ys in paths:
        x += [*xs, None]
        y += [*ys, None]
    line = {"color": colour, "width": width, "shape": shape}
    quiet = {"hoverinfo": "skip", "showlegend": False}
    return {"x": x, "y": y, "mode": "lines", "line": line, **quiet, **more}


def dots(
    trials: Sequence[Trial], x: Sequence[float], y: Sequence[float], best: Trial | None
) -> list[Trace]:
    """A dot for each trial, coloured by its outcome, and a star for the best."""
    kinds = ["best" if trial is best else outcome(trial) for trial in trials]
    size, traces = 8 if len(trials) < 150 else 5, []
    for kind, colour in (COLOURS | {"best": ORANGE}).items():
        if chosen := [index for index, each in enumerate(kinds) if each == kind]:
            star = {"symbol": "star", "size": 14, "opacity": 1} if kind == "best" else {}
            traces.append(
                {
                    "name": kind,
                    "legendgroup": kind,
                    "x": [x[index] for index in chosen],
                    "y": [y[index] for index in chosen],
                    "text": [_about(trials[index]) for index in chosen],
                    "hovertemplate": "%{y}<br>%{text}<extra></extra>",
                    "mode": "markers",
                    "marker": {"color": colour, "size": size, "opacity": 0.8} | star,
                }
            )
    return traces


def faint(colour: str, count: int) -> str:
    """The more lines, the fainter each, so that colour builds up where they crowd."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{min(2 / count**0.5, 1):.2f})"


def _about(trial: Trial) -> str:
    """Plotly reads tags in its labels, and a reason may quote any error."""
    return f"<b>{trial.name}</b><br>{html.escape(trial.reason[:100], quote=False)}"

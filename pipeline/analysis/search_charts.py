"""How the search went, and what its completed trials trade against each other."""

import html
import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean

import numpy as np

from pipeline.analysis import figures
from pipeline.analysis.figures import BLUE, GREY, ORANGE, TEAL, Figure, axis, dots, figure, lines
from pipeline.analysis.search_view import SearchView, outcome
from pipeline.record.results import costs
from pipeline.record.trial import Trial
from pipeline.wording import short_name
from vit.stress_sets import REGIONS, SQUARES
from vit.tasks.metric import Metric


def learning_curves(search: SearchView) -> Figure | None:
    plan, trials = search.plan, [trial for trial in search.ranked if trial.history]
    if not trials:
        return None
    by_share = plan.equal == "compute"

    def curve(trial: Trial) -> tuple[list[float], list[float]]:
        step = 1 / trial.job.epochs if by_share else 1
        epochs = range(1, len(trial.history) + 1)
        scores = [epoch.scores[plan.metric.name] for epoch in trial.history]
        return [round(epoch * step, 4) for epoch in epochs], scores

    traces = [
        lines(map(curve, alike), figures.faint(colour, len(alike)), legendgroup=kind)
        for kind, colour in figures.COLOURS.items()
        if (alike := [trial for trial in trials if outcome(trial) == kind])
    ]
    if search.best:
        traces.append(lines([curve(search.best)], ORANGE, 3, legendgroup="best"))
    ends = [(x[-1], y[-1]) for x, y in map(curve, trials)]
    rungs = [
        {"type": "line", "x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper", "layer": "below"}
        | {"line": {"color": GREY, "dash": "dot", "width": 1.5}}
        for x in (rung / plan.epochs if by_share else rung for rung in plan.rungs)
    ]
    return figure(
        [*traces, *dots(trials, [x for x, _ in ends], [y for _, y in ends], search.best)],
        axis("share of the compute", tickformat=".0%")
        if by_share
        else axis("epoch", dtick=plan.epochs // 15 + 1),
        figures.score_axis(plan.metric),
        shapes=rungs,
    )


def progress(search: SearchView) -> Figure | None:
    """Completed trials in the order of their proposal, under the best score so far."""
    metric, trials = search.plan.metric, sorted(search.completed, key=lambda trial: trial.number)
    if len(trials) < 2:
        return None
    numbers, scores = [trial.number for trial in trials], _scores(trials, metric.name)
    best = list(accumulate(scores, max if metric.higher_is_better else min))
    last = max(trial.number for trial in search.ranked)
    record = lines([([*numbers, last], [*best, best[-1]])], GREY, shape="hv")
    traces = [record, *dots(trials, numbers, scores, search.best)]
    return figure(traces, axis("trial", tickformat=",d"), figures.score_axis(metric))


def pareto_fronts(search: SearchView) -> dict[str, Figure]:
    plan, trials = search.plan, search.completed
    if len(trials) < 2:
        return {}
    spent = [costs(plan, trial) for trial in trials]
    prices = {"Cost to run": ("flops", "FLOPs an image")} | (
        {"Size": ("weights", "weights")}  # at equal compute, all cost the same to train
        if plan.equal == "compute"
        else {"Cost to train": ("train_flops", "training FLOPs")}
    )

    def front(x: list[float], x_axis: Figure, x_sign: int, metric: Metric) -> Figure:
        y = _scores(trials, metric.name)
        best = pareto_front([(x_sign * a, metric.signed(b)) for a, b in zip(x, y, strict=True)])
        edge = lines([([x[i] for i in best], [y[i] for i in best])], GREY, shape="hv")
        rings = {"symbol": "circle-open", "size": 18, "color": GREY}
        traces = [
            edge | {"mode": "lines+markers", "marker": rings},
            *dots(trials, x, y, search.best),
        ]
        return figure(traces, x_axis, figures.score_axis(metric), showlegend=False)

    fronts = {}
    for title, (name, unit) in prices.items():
        paid = [each[name] for each in spent]
        fronts[title] = front(paid, _cost_axis(unit, paid), -1, plan.metric)
    if (robustness := plan.task.robustness) and robustness.stressed.name in trials[0].scores:
        stressed = robustness.stressed
        x, sign = _scores(trials, stressed.name), int(stressed.signed(1))
        fronts["Robustness"] = front(x, figures.score_axis(stressed), sign, robustness.clean)
    return fronts


def pareto_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """The indices of the points that no other beats on both counts. Larger is better."""
    front: list[int] = []
    for index in sorted(range(len(points)), key=points.__getitem__, reverse=True):
        if not front or points[index][1] > points[front[-1]][1]:
            front.append(index)
    return front


def stress_charts(search: SearchView) -> dict[str, Figure]:
    """Of the confirm stage's pair, averaged over its seeds, or else of the two best trials."""
    groups = search.arms or {trial.name: [trial] for trial in search.completed[:2]}
    if not (groups and (robustness := search.plan.task.robustness)):
        return {}
    if any(robustness.stressed.name not in trials[0].scores for trials in groups.values()):
        return {}
    curves, bars, names = [], [], {"clean": robustness.clean.name, **robustness.by_set}
    for (name, trials), colour in zip(groups.items(), (TEAL, BLUE), strict=False):
        mean = {key: fmean(_scores(trials, metric)) for key, metric in names.items()}
        look = {"name": name, "marker": {"color": colour}, "hoverinfo": "y+name"}
        curves.append(
            look | {"x": [0, *SQUARES.values()], "y": [mean[key] for key in ("clean", *SQUARES)]}
        )
        bars.append(look | {"type": "bar", "x": [*REGIONS], "y": [mean[key] for key in REGIONS]})
    missing = axis("share missing", tickformat=".0%", tickvals=[0, *SQUARES.values()])
    score = figures.score_axis(robustness.clean)
    score |= {"range": [0, 1.02]} if robustness.clean.is_share else {}
    return {
        "As more small squares go missing": figure(curves, missing, score),
        "With one region missing": figure(bars, axis("missing region"), score),
    }


def depth_charts(search: SearchView) -> dict[str, Figure]:
    """A line for each probe, with a point for each depth."""
    plan, by_depth, by_cost, costs = search.plan, [], [], []
    for probe in search.probes:
        params, depths = probe.job.params, probe.job.probe_depths
        sizes = f"{plan.cost(params).tokens} tokens, {probe.job.epoch_size:,} images"
        name = f"{short_name(params.backbone)}, {sizes}"
        scores = [epoch.scores[plan.metric.name] for epoch in probe.history]
        line = {"name": html.escape(name, quote=False), "y": scores, "mode": "lines+markers"}
        costs += (flops := [plan.cost(params.replace(depth=depth)).flops for depth in depths])
        by_depth.append(line | {"x": depths})
        by_cost.append(line | {"x": flops, "text": [f"depth {depth}" for depth in depths]})
    if not costs:
        return {}
    score = figures.score_axis(plan.metric)
    return {
        "Against depth": figure(by_depth, axis("blocks kept", tickformat="d"), score),
        "Against cost": figure(by_cost, _cost_axis("FLOPs an image", costs), score),
    }


def _scores(trials: list[Trial], name: str) -> list[float]:
    return [trial.scores[name] for trial in trials]


def _cost_axis(unit: str, values: Sequence[float]) -> Figure:
    """Plotly's own ticks on a short log scale run into each other."""
    if max(values) < 3 * min(values):
        # Enough digits for neighbouring ticks to differ. Equal costs get one tick.
        spread = (max(values) - min(values)) / max(values)
        digits = max(2 - math.floor(math.log10(spread)), 3) if spread else 3
        marks = np.unique(np.linspace(min(values), max(values), 3)).tolist()
        return axis(unit, tickformat=f".{digits}~s", tickvals=marks)
    ticks = {float(f"{tick:.2g}") for tick in np.geomspace(min(values), max(values), 4)}
    return axis(unit, type="log", tickformat=".2~s", tickvals=sorted(ticks))

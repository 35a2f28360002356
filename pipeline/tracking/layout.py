"""How a search's experiment looks in the MLflow UI. Imports no MLflow."""

import json

from pipeline.record.plan import Plan
from pipeline.record.summary import Summary

NOTE_TAG, VIEW_TAG = "mlflow.note.content", "mlflow.sharedViewState."
VIEW = "leaderboard"  # in a shared experiment, a search's view has its id for a name


def leaderboard_link(server: str, experiment_id: str, view: str) -> str:
    """An experiment's plain link would open a GenAI page with no runs."""
    query = f"workflowType=machine_learning&viewStateShareKey={view}"
    return f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs?{query}"


def own_tags(plan: Plan, summary: Summary | None, run_page: str = "") -> dict[str, str]:
    """`run_page` is the address of the run that holds the model and the report."""
    return {VIEW_TAG + VIEW: _leaderboard(plan, summary), NOTE_TAG: note(plan, summary, run_page)}


def shared_tags(plan: Plan, summary: Summary | None) -> dict[str, str]:
    return {VIEW_TAG + plan.id: _leaderboard(plan, summary, f"tags.search_id = '{plan.id}'")}


def _leaderboard(plan: Plan, summary: Summary | None, *filters: str) -> str:
    """The format is internal to MLflow's UI, so a browser test pins it."""
    only_final = summary is not None and summary.best.score is None
    shown = [plan.aim.test_metric] if only_final else plan.shown_metrics
    scores = [metric.name for metric in shown]
    columns = {
        "metrics": [*scores, "epoch"],
        "params": plan.space.varied,
        "tags": ["outcome"],
    }
    # Compare offers only metrics that all runs share, and a refit has no validation score.
    if not summary or summary.best.trial != summary.best.model_trial:
        filters += ("tags.stage != 'final'",)
    state = {
        "orderByKey": f"metrics.`{scores[0]}`",
        "orderByAsc": not shown[0].higher_is_better,
        "selectedColumns": [f"{kind}.`{name}`" for kind in columns for name in columns[kind]],
        "searchFilter": " and ".join(filters),
        "runsHiddenMode": "SHOW_ALL",
    }
    return json.dumps({"name": "Leaderboard", "createdAt": 0, "state": json.dumps(state)})


def note(plan: Plan, summary: Summary | None, run_page: str) -> str:
    """It is read as Markdown, so it holds no name of the user's files or classes."""
    if not summary:
        return "No result yet: the search is running, or was interrupted."
    best, metric = summary.best, plan.aim.test_metric
    won = f", after trial {best.trial} won" if plan.space.varied else ""
    result = (
        f"[Report]({run_page}/artifacts/report.html) · [Model]({run_page}): "
        f"`{metric.name}` {metric.format(best.test.get(metric.name))}{won}."
    )
    finding = [f"**{summary.verdict.sentence}**"] if summary.verdict else []
    standing = summary.standing.sentences if summary.standing else []
    warning, score = standing[:-1], standing[-1:]
    return " ".join([*(f"**{each}**" for each in warning), *finding, result, *score])

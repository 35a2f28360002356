"""How a search's experiment looks in the MLflow UI. Imports no MLflow."""

import json
from collections.abc import Mapping
from urllib.parse import quote

from pipeline.record.plan import Plan
from pipeline.record.summary import Summary
from pipeline.record.trial import Trial, ranked

NOTE_TAG, VIEW_TAG = "mlflow.note.content", "mlflow.sharedViewState."
VIEW = "leaderboard"  # in a shared experiment, a search's view has its id for a name
SEARCHES, WORKFLOW = "searches", "workflowType=machine_learning"  # in a link's query
NO_FINALS = "tags.stage != 'final'"
RANK, WINNER_MARK = "rank", "★ "


def shared_link(server: str, experiment_id: str, view: str) -> str:
    """For any server. An experiment's plain link would open a GenAI page with no runs."""
    return f"{server.rstrip('/')}/{_runs_page([experiment_id])}&viewStateShareKey={view}"


def own_link(server: str, searches: Mapping[str, str]) -> str:
    """For a server of `pipeline.ui`. `searches` gives each one's experiment, by its id."""
    return f"{server}/?{SEARCHES}={','.join(searches)}{_runs_page(sorted({*searches.values()}))}"


def _runs_page(experiment_ids: list[str]) -> str:
    if len(experiment_ids) == 1:
        return f"#/experiments/{experiment_ids[0]}/runs?{WORKFLOW}"
    return f"#/compare-experiments/s?experiments={quote(compact(experiment_ids))}&{WORKFLOW}"


def compact(value: object) -> str:
    """JSON as a browser writes it."""
    return json.dumps(value, separators=(",", ":"))


def ranks(trials: list[Trial], summary: Summary) -> dict[str, int]:
    """By uid: the winner, then each stage's trials. Scores of different stages do not compare."""
    stages = ("search", "probe", "confirm", "final")
    order = sorted(
        ranked(trials), key=lambda t: (t.number != summary.best.trial, stages.index(t.stage))
    )
    return {trial.uid: rank for rank, trial in enumerate(order, 1)}


def own_tags(plan: Plan, summary: Summary | None, run_page: str = "") -> dict[str, str]:
    """`run_page` is the address of the run that holds the model and the report."""
    return {VIEW_TAG + VIEW: _leaderboard(plan, summary), NOTE_TAG: note(plan, summary, run_page)}


def shared_tags(plan: Plan, summary: Summary | None) -> dict[str, str]:
    return {VIEW_TAG + plan.id: _leaderboard(plan, summary, f"tags.search_id = '{plan.id}'")}


def _leaderboard(plan: Plan, summary: Summary | None, *filters: str) -> str:
    """The format is internal to MLflow's UI, so a browser test pins it."""
    only_final = summary is not None and summary.best.score is None
    shown = [plan.aim.test_metric] if only_final else plan.shown_metrics
    scores = [RANK] * bool(summary) + [metric.name for metric in shown]
    columns = {
        "metrics": [*scores, "epoch"],
        "params": plan.space.varied,
        "tags": ["outcome"],
    }
    # Compare offers only metrics that all runs share, and a refit has no validation score.
    if not summary or summary.best.trial != summary.best.model_trial:
        filters += (NO_FINALS,)
    state = {
        "orderByKey": f"metrics.`{scores[0]}`",
        "orderByAsc": bool(summary) or not shown[0].higher_is_better,
        "selectedColumns": [f"{kind}.`{name}`" for kind in columns for name in columns[kind]],
        "searchFilter": " and ".join(filters),
        "runsHiddenMode": "SHOW_ALL",
    }
    return json.dumps({"name": "Leaderboard", "createdAt": 0, "state": json.dumps(state)})


def note(plan: Plan, summary: Summary | None, run_page: str) -> str:
    """It is read as Markdown, so it holds no name of the user's files or classes.

    A page shows only its first line, and the list of experiments shows it raw.
    """
    if not summary:
        return "No result yet: the search is running, or was interrupted."
    best, metric, standing = summary.best, plan.aim.test_metric, summary.standing
    won = f"Trial {best.trial} won. " if plan.space.varied else ""
    doubt = ", not clearly beating the baseline" if standing and not standing.beats_baseline else ""
    score = f"Final {metric.title} {metric.format(best.test.get(metric.name))}{doubt}."
    details = [*(standing.sentences if standing else ())]
    details += [summary.verdict.sentence] if summary.verdict else []
    links = f"[Report]: {run_page}/artifacts/report.html\n[Model]: {run_page}"
    return "\n\n".join([f"{won}{score} [Report] · [Model]", *details, links])

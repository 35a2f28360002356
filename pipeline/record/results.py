"""The files that are derived from the journal: `trials.parquet` and `best/`."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.record.folder import Folder
from pipeline.record.plan import Plan
from pipeline.record.record import to_yaml
from pipeline.record.summary import Best
from pipeline.record.trial import Trial
from vit.files import write_whole
from vit.model_config import MODEL_FILE


def costs(plan: Plan, trial: Trial) -> dict[str, float]:
    cost = plan.cost(trial.params)
    return {
        "tokens": cost.tokens,
        "weights": cost.weights,
        "flops": cost.flops,
        "train_flops": float(cost.train_flops) * trial.latest.images,
    }


def write_table(
    folder: Folder, plan: Plan, trials: list[Trial], run_ids: Mapping[str, str]
) -> None:
    rows: list[dict[str, Any]] = [
        {
            "trial": trial.number,
            "stage": trial.stage,
            "outcome": trial.stopped().outcome,
            "epochs": len(trial.history),
            "score": trial.score,
            "run_id": run_ids.get(trial.uid),
            "reason": trial.reason,
            "seed": trial.job.seed,
            **trial.params.model_dump(),
            **(trial.latest.as_row() if trial.history else {}),
            **(trial.test or {}),
            **costs(plan, trial),
        }
        for trial in trials
    ]
    names = dict.fromkeys(name for row in rows for name in row)
    buffer = pa.BufferOutputStream()
    pq.write_table(pa.table({name: [row.get(name) for row in rows] for name in names}), buffer)
    write_whole(folder.table, buffer.getvalue().to_pybytes())


def write_best(folder: Folder, winner: Trial, seeds: list[Trial], model: Trial) -> Best:
    """A winner that is the best of several `seeds` is given their mean score."""

    def mean(metric: str) -> float | None:
        return fmean(each.scores[metric] for each in seeds) if metric in winner.scores else None

    write_whole(folder.best / MODEL_FILE, folder.model_of(model).read_bytes())
    write_whole(folder.best / "params.yaml", to_yaml(model.params.model_dump()))
    return Best(
        trial=winner.number,
        model_trial=model.number,
        params=model.params,
        epochs=model.job.epochs,
        epoch_size=model.job.epoch_size,
        objective=winner.job.metric.name,
        score=mean(winner.job.metric.name),
        val_acc=mean("val_acc"),
        test_acc=model.scores.get("test_acc"),
        test=model.test or {},
        backbone=model.job.backbone.name if model.job.backbone else None,
    )

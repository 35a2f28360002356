"""A search's files in MLflow: each trial's, the report, and a model that holds no pickle."""

import tempfile
import warnings
from importlib import metadata
from pathlib import Path

import numpy as np
from mlflow import MlflowClient, MlflowException, pyfunc
from mlflow.entities import LoggedModelOutput
from mlflow.models import Model, ModelSignature
from mlflow.types import Schema, TensorSpec

from pipeline.record.record import to_yaml
from pipeline.record.trial import Trial
from pipeline.tracking.runs import Runs, totals
from pipeline.version import ROOT, release
from vit.model_config import ModelConfig

NEEDS = ("numpy", "pillow", "pydantic", "safetensors", "torch")
LOADER = Path(__file__).with_name("vit_pyfunc.py")


def upload_trial(runs: Runs, trial: Trial) -> None:
    """Once it has stopped and has a run."""
    logged = runs.logged.get(trial.uid)
    if not logged or trial.outcome in ("running", logged.artifacts):
        return
    with tempfile.TemporaryDirectory() as scratch:
        settings = Path(scratch, "params.yaml")
        settings.write_bytes(to_yaml(trial.params.model_dump()))
        runs.client.log_artifact(logged.run_id, str(settings))
    if trial.outcome == "completed" and (weights := runs.folder.model_of(trial)).exists():
        runs.client.log_artifact(logged.run_id, str(weights))
    runs.client.set_tag(logged.run_id, "artifacts", trial.outcome)
    logged.artifacts = trial.outcome


def upload_result(runs: Runs, model: Trial) -> str:
    """Returns the model's URI. A run gets one model, however often this is called."""
    client, run_id = runs.client, runs.logged[model.uid].run_id
    client.log_artifact(run_id, str(runs.folder.report))
    uri = client.get_run(run_id).data.tags.get("model_uri")
    if not (uri and _is_current(client, uri.removeprefix("models:/"))):
        uri = _log_model(runs, run_id, model)
        client.set_tag(run_id, "model_uri", uri)
    return uri


def _is_current(client: MlflowClient, model_id: str) -> bool:
    """Whether it is still there, and holds this release's code."""
    try:
        model = client.get_logged_model(model_id)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return False
    has_files = bool(client.list_logged_model_artifacts(model_id))
    return has_files and model.tags.get("release") == release()


def _log_model(runs: Runs, run_id: str, trial: Trial) -> str:
    weights = runs.folder.model_of(trial)
    client, data, config = runs.client, runs.plan.data, ModelConfig.read(weights)
    # The one spec that MLflow passes on as it is. Under uint8 it would cut 0.5 down to black.
    anything = TensorSpec(np.dtype(object), (-1,))
    dtype, shape = runs.plan.task.prediction_type(data.shape, data.classes)
    answers = TensorSpec(np.dtype(dtype), (-1, *shape))
    settings = {name: str(value) for name, value in trial.params.in_effect().items()}
    logged = client.create_logged_model(
        runs.experiment_id, "vit", run_id, {"release": release()}, settings
    )
    client.log_batch(run_id, totals(runs.plan, trial, logged.model_id))
    # MLflow warns without an input example, but checking one would import torch into the driver.
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        pyfunc.save_model(
            f"{scratch}/model",
            loader_module=LOADER.stem,
            data_path=str(weights),
            code_paths=[str(ROOT / "vit"), str(LOADER)],
            mlflow_model=Model(run_id=run_id, model_id=logged.model_id),
            signature=ModelSignature(Schema([anything]), Schema([answers])),
            pip_requirements=[
                f"{name}=={metadata.version(name).partition('+')[0]}" for name in NEEDS
            ],
            metadata=config.for_users(),
        )
        client.log_model_artifacts(logged.model_id, f"{scratch}/model")
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])
    return logged.model_uri

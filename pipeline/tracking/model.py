"""Logs a search's result as an MLflow model. It holds code and safetensors, and no pickle."""

import tempfile
import warnings
from importlib import metadata
from pathlib import Path

import numpy as np
from mlflow import MlflowClient, pyfunc
from mlflow.entities import LoggedModelOutput
from mlflow.models import Model, ModelSignature
from mlflow.types import Schema, TensorSpec

from pipeline.record.plan import DataFacts
from pipeline.version import ROOT

NEEDS = ("numpy", "pydantic", "safetensors", "torch")


def log_model(client: MlflowClient, run_id: str, weights: Path, data: DataFacts) -> str:
    """Returns the model's URI. A run gets one model, however often this is called."""
    run = client.get_run(run_id)
    if uri := run.data.tags.get("model_uri"):
        return uri
    images = TensorSpec(np.dtype("uint8"), (-1, *data.shape))
    answers = TensorSpec(np.dtype("float32"), (-1, len(data.classes))) if data.classes else images
    logged = client.create_logged_model(run.info.experiment_id, "vit", source_run_id=run_id)
    # MLflow warns without an input example, but checking one would import torch into the driver.
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        pyfunc.save_model(
            f"{scratch}/model",
            loader_module="vit.predictor",
            data_path=str(weights),
            code_paths=[str(ROOT / "vit")],
            mlflow_model=Model(run_id=run_id, model_id=logged.model_id),
            signature=ModelSignature(Schema([images]), Schema([answers])),
            pip_requirements=[
                f"{name}=={metadata.version(name).partition('+')[0]}" for name in NEEDS
            ],
            metadata={"classes": list(data.classes)},
        )
        client.log_model_artifacts(logged.model_id, f"{scratch}/model")
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])
    client.set_tag(run_id, "model_uri", logged.model_uri)
    return logged.model_uri

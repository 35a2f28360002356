"""Finishes the result's saved file, and scores it as a user's predictions will be."""

from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import save

from vit.backbone.weights import Weights, fold, on_host, read_weights, starting_weights
from vit.data import Dataset
from vit.device_data import DeviceData, Rows
from vit.files import write_whole
from vit.model import ViT
from vit.model_config import CONFIG_KEY, ModelConfig
from vit.predictor import Predictor
from vit.tasks import load_task
from vit.tasks.calibration import Calibration
from vit.tasks.held_out import HeldOut
from vit.tasks.metric import Scores
from vit.tasks.spec import Arrays
from vit.tensor_files import read_metadata
from vit.training.job import Job


def make_whole(model: Path, backbone: Path) -> None:
    """Add the frozen weights to a file that holds only those that trained."""
    if (config := ModelConfig.read(model)).is_whole:
        return
    weights = fold(starting_weights(backbone, config)) | read_weights(model)
    if config.params.drop_type == "mask":  # one that is frozen stays at zero
        weights.setdefault("token_drop.mask_token", torch.zeros(config.params.dim))
    _rewrite(model, weights, config.replace(is_whole=True))


@torch.no_grad()
def evaluate(job: Job, model: Path, data: DeviceData, exhibits: Path, dtype: torch.dtype) -> Scores:
    """Calibrates it first. What the report shows goes to `exhibits`, so that it needs no data."""
    predictor = Predictor.load(model).to(data.device)
    config, vit = predictor.config, _with_blocks_in(predictor.vit, dtype)
    rows = data.rows("test", job.test_size, job.sampling)
    split = HeldOut(data, rows, predictor.normalise, predictor.batch_size, config.calibration)
    if job.calibration_size:
        split = replace(split, calibration=_calibrate(job, vit, split))
        _rewrite(model, read_weights(model), config.replace(calibration=split.calibration))
    scores, tensors = predictor.task.evaluate(vit, split)
    write_whole(exhibits, save(on_host(tensors)))
    return scores


@torch.no_grad()
def score(predictor: Predictor, dataset: Dataset) -> tuple[Scores, Arrays]:
    """Of a finished model on the test split, in float32, as it predicts."""
    data = DeviceData(dataset, predictor.normalise.gain.device, resident=False)
    normalise, calibration = predictor.normalise, predictor.config.calibration
    split = HeldOut(data, data.rows("test"), normalise, predictor.batch_size, calibration)
    scores, tensors = predictor.task.evaluate(predictor.vit, split)
    return scores, {name: each.numpy() for name, each in on_host(tensors).items()}


def _calibrate(job: Job, model: ViT, like: HeldOut) -> Calibration:
    data, start = like.data, job.config_for(like.data.dataset).calibration
    rows = data.dataset.calibration_rows(job.calibration_size)
    split = replace(like, rows=Rows(rows, data.upload(rows)), calibration=start)
    weights = job.image_weights(data.dataset.labels[rows])
    fitted = load_task(job.task).calibrate(
        split.outputs(model).cpu(),
        split.labels.cpu(),
        None if weights is None else torch.from_numpy(weights),
    )
    return start.then(fitted)


def _rewrite(model: Path, weights: Weights, config: ModelConfig) -> None:
    metadata = read_metadata(model) | {CONFIG_KEY: config.model_dump_json()}
    write_whole(model, save(on_host(weights), metadata))


def _with_blocks_in(model: ViT, dtype: torch.dtype) -> ViT:
    """The head stays in float32: its outputs are small differences of large sums."""
    for name, parameter in model.named_parameters():
        parameter.data = parameter.data if name.startswith("head.") else parameter.data.to(dtype)
    return model

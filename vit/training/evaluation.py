"""The result's test score, from its saved file, as a user's predictions will be."""

from pathlib import Path

import torch
from safetensors.torch import save

from vit.backbone.weights import fold, read_weights, starting_weights
from vit.cpu import LARGE_MODEL_BATCH
from vit.device_data import DeviceData
from vit.files import write_whole
from vit.model import ViT
from vit.model_config import CONFIG_KEY, ModelConfig
from vit.predictor import Predictor
from vit.tasks.held_out import HeldOut
from vit.tasks.metric import Scores
from vit.tensor_files import read_metadata


def make_whole(model: Path, backbone: Path) -> None:
    """Add the frozen weights to a file that holds only those that trained."""
    if (config := ModelConfig.read(model)).is_whole:
        return
    weights = fold(starting_weights(backbone, config)) | read_weights(model)
    if config.params.drop_type == "mask":  # one that is frozen stays at zero
        weights.setdefault("token_drop.mask_token", torch.zeros(config.params.dim))
    metadata = read_metadata(model) | {CONFIG_KEY: config.replace(is_whole=True).model_dump_json()}
    write_whole(model, save({name: each.contiguous() for name, each in weights.items()}, metadata))


@torch.no_grad()
def evaluate(model: Path, data: DeviceData, exhibits: Path, dtype: torch.dtype) -> Scores:
    """Also writes what the report shows of it to `exhibits`, so that a report needs no data."""
    predictor = Predictor.load(model).to(data.device)
    batch_size = predictor.batch_size if dtype == torch.float32 else LARGE_MODEL_BATCH
    split = HeldOut(data, data.rows("test"), predictor.normalise, batch_size)
    scores, tensors = predictor.task.evaluate(_with_blocks_in(predictor.vit, dtype), split)
    write_whole(exhibits, save({name: each.cpu().contiguous() for name, each in tensors.items()}))
    return scores


def _with_blocks_in(model: ViT, dtype: torch.dtype) -> ViT:
    """The head stays in float32: its outputs are small differences of large sums."""
    for name, parameter in model.named_parameters():
        parameter.data = parameter.data if name.startswith("head.") else parameter.data.to(dtype)
    return model

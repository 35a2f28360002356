"""The result's test score: from the saved file and in float32, as a user's predictions will be."""

from pathlib import Path

import torch
from safetensors.torch import save

from vit.device_data import DeviceData
from vit.files import write_whole
from vit.predictor import Predictor
from vit.tasks.held_out import HeldOut
from vit.tasks.metric import Scores


@torch.no_grad()
def evaluate(model: Path, data: DeviceData, exhibits: Path) -> Scores:
    """Also writes what the report shows of it to `exhibits`, so that a report needs no data."""
    predictor = Predictor.load(model).to(data.device)
    split = HeldOut(data, data.rows("test"), predictor.normalise, predictor.batch_size)
    scores, tensors = predictor.task.evaluate(predictor.vit, split)
    write_whole(exhibits, save({name: each.cpu().contiguous() for name, each in tensors.items()}))
    return scores

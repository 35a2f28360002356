"""Saved models with random weights, for tests of what happens after training."""

import torch
from safetensors.torch import save_file

from vit.model_config import CONFIG_KEY, ModelConfig
from vit.params import Params
from vit.predictor import Predictor
from vit.tasks.calibration import Calibration

CLASSES = ("=cat", "dög, large", "eel")


def save_model(folder, task="classify", shape=(16, 24, 3), pixel_range=None, **settings):
    classes = CLASSES if task in ("classify", "multilabel") else ()
    calibration = {
        "classify": Calibration(scale=4, shift=(0.3, -0.2, 0)),
        "multilabel": Calibration(scale=4, shift=(0.3, -0.2, 0), thresholds=(0.2, 0.5, 0.7)),
        "regress": Calibration(scale=30, shift=(-100,)),
    }
    config = ModelConfig(
        params=Params(**{"dim": 16, "depth": 1, "patch_size": 4} | settings),
        task=task,
        shape=shape,
        classes=classes,
        mean=(0.4, 0.5, 0.6)[: shape[2]],
        std=(0.2, 0.3, 0.25)[: shape[2]],
        pixel_range=pixel_range,
        calibration=calibration.get(task, Calibration()),
    )
    torch.manual_seed(0)
    weights = Predictor(config).vit.state_dict()
    weights = {name: each + 0.1 * torch.randn_like(each) for name, each in weights.items()}
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors", {CONFIG_KEY: config.model_dump_json()})
    return folder

"""A folder that `timm.create_model("local-dir:FOLDER", pretrained=True)` loads."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file

from vit.backbone.from_timm import BLOCK_PARTS
from vit.backbone.weights import Weights, on_host
from vit.data.decode import as_image
from vit.errors import InputError
from vit.export.exported import Exported
from vit.model_config import ModelConfig
from vit.predictor import Predictor
from vit.preprocess import as_pixels, resize

MODEL, CONFIG = "model.safetensors", "config.json"
FILES = (MODEL, CONFIG)
ARCHITECTURE = "vit_tiny_patch16_224"  # any plain one: the config overrides all of its sizes
USAGE = 'timm.create_model("local-dir:{folder}", pretrained=True)'


def write(predictor: Predictor, folder: Path) -> Exported:
    config = predictor.config
    if fault := _beyond_timm(config):
        raise InputError(f"timm's ViT cannot represent {fault} --format onnx takes any model.")
    import timm

    save_file(on_host(_weights(predictor)), folder / MODEL)
    (folder / CONFIG).write_text(json.dumps(_timm_config(config), indent=2))

    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    inputs = timm.data.resolve_data_config(model=model)
    transform = timm.data.create_transform(**inputs)

    size, normalise = tuple(inputs["input_size"][1:]), predictor.normalise

    @torch.no_grad()
    def predictions(pixels: torch.Tensor) -> np.ndarray:
        return predictor.task.predictions(model(pixels), normalise).numpy()

    def on_our_pixels(images: np.ndarray) -> np.ndarray:
        return predictions(resize(normalise(as_pixels(torch.tensor(images))), size))

    def through_transform(images: np.ndarray) -> np.ndarray:
        return predictions(torch.stack([transform(as_image(image)) for image in images]))

    is_resized = size != config.shape[:2]
    return Exported(on_our_pixels, USAGE, through_transform if is_resized else None)


def _beyond_timm(config: ModelConfig) -> str | None:
    if config.head.dense:
        return f"the task {config.task}, whose head answers for every pixel."
    if config.params.patch_overlap:
        return f"patch_overlap {config.params.patch_overlap}. Search with 0 in the space."
    if config.params.pool == "both":
        return (
            "`pool: both`, whose head reads the class token beside the mean of the others. For "
            "one that it can, copy best/params.yaml to best/cls.yaml, write `pool: cls` there, and "
            "give that file to the command `train`. Then export the new folder that it names."
        )
    return None


def _weights(predictor: Predictor) -> Weights:
    """Any positions become a learned table, and the calibration becomes part of the head."""
    model, calibration = predictor.vit, predictor.config.calibration
    ours, params = model.state_dict(), model.params
    side, patches = params.embedded_patch, model.grid[0] * model.grid[1]
    theirs = {
        "patch_embed.proj.weight": ours["embed.weight"].view(params.dim, -1, side, side),
        "patch_embed.proj.bias": ours["embed.bias"],
        "pos_embed": model.positions(torch.zeros(1, patches, params.dim)).detach(),
        "norm.weight": ours["norm.weight"],
        "norm.bias": ours["norm.bias"],
        "head.weight": calibration.scale * ours["head.weight"],
        "head.bias": calibration.scale * ours["head.bias"] + torch.tensor(calibration.shift),
    }
    if "class_token" in ours:
        theirs["cls_token"] = ours["class_token"].sum(0)[None, None]
    for block in (f"blocks.{index}." for index in range(params.depth)):
        for part, name in BLOCK_PARTS.items():
            theirs |= {f"{block}{name}.{n}": ours[f"{block}{part}.{n}"] for n in ("weight", "bias")}
        theirs[block + "mlp.fc2.weight"] = ours[block + "down_weight"].T
        theirs[block + "mlp.fc2.bias"] = ours[block + "down_bias"]
    return theirs


def _timm_config(config: ModelConfig) -> dict[str, Any]:
    params, channels = config.params, config.shape[2]
    size = [count * params.embedded_patch for count in params.grid(config.shape)]
    return {
        "architecture": ARCHITECTURE,
        "num_classes": config.head.outputs,
        **({"label_names": config.classes} if config.classes else {}),
        "model_args": {
            "img_size": size,
            "in_chans": channels,
            "patch_size": params.embedded_patch,
            "embed_dim": params.dim,
            "depth": params.depth,
            "num_heads": params.heads,
            "mlp_ratio": params.mlp_ratio,
            "class_token": params.pool == "cls",
            "no_embed_class": True,
            "global_pool": "token" if params.pool == "cls" else "avg",
            "fc_norm": False,
        },
        "pretrained_cfg": {
            "input_size": [channels, *size],
            "fixed_input_size": True,
            "interpolation": "bilinear" if size[0] < config.shape[0] else "bicubic",
            "crop_pct": 1.0,
            "crop_mode": "squash",  # the whole image, as in training
            "mean": config.mean,
            "std": config.std,
            "num_classes": config.head.outputs,
            "first_conv": "patch_embed.proj",
            "classifier": "head",
        },
        **config.for_users(),
        "exported_by": "vit-search",
    }

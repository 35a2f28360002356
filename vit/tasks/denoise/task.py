from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from vit.model import ViT
from vit.patches import patchify
from vit.preprocess import Normalise
from vit.tasks.denoise.spec import NOISE
from vit.tasks.held_out import HeldOut
from vit.tasks.metric import Scores
from vit.tasks.task import Batch, Task, Tensors, Wanted
from vit.token_drop import take_tokens

NOISE_PATTERNS, EXAMPLES = 251, 8


class Denoise(Task):
    def loss(self, model: ViT, batch: Batch, generator: Generator) -> Tensor:
        tokens, kept = model.encode(self.corrupt(batch.images, generator))
        wanted = take_tokens(patchify(batch.images, model.params.patch_size), kept)
        return F.mse_loss(model.head(tokens).float(), wanted)

    def trivial_loss(self, classes: int) -> float:
        return 1.0

    def validate(self, model: ViT, split: HeldOut, wanted: Wanted) -> Tensors:
        return {"val_mse": _errors(model, split).mean()}

    def score_images(self, model: ViT, split: HeldOut) -> Tensors:
        return {"mse": _errors(model, split)}

    def evaluate(self, model: ViT, split: HeldOut) -> tuple[Scores, Tensors]:
        pixels, indices = next(replace(split, batch_size=EXAMPLES).batches())
        clean = split.normalise(pixels)
        noisy = _with_fixed_noise(clean, indices)
        images = {"clean": clean, "noisy": noisy, "cleaned": model(noisy)}
        examples = {name: split.normalise.undo(each) for name, each in images.items()}
        errors = _errors(model, split)
        return {"test_mse": float(errors.mean())}, examples | {"scores": errors}

    def predictions(self, outputs: Tensor, normalise: Normalise) -> Tensor:
        return normalise.undo(outputs)

    def corrupt(self, images: Tensor, generator: Generator) -> Tensor:
        return images + torch.empty_like(images).normal_(0, NOISE, generator=generator)


TASK = Denoise()


def _errors(model: ViT, split: HeldOut) -> Tensor:
    errors = []
    for pixels, indices in split.batches():
        clean = split.normalise(pixels)
        cleaned = model(_with_fixed_noise(clean, indices))
        errors.append((cleaned - clean).square().mean((1, 2, 3)))
    return torch.cat(errors)


def _with_fixed_noise(images: Tensor, indices: Tensor) -> Tensor:
    """It depends only on an image's index in its split, so every model meets the same."""
    return images + _noise_patterns(images.shape[1:], images.device)[indices % NOISE_PATTERNS]


@lru_cache(1)
def _noise_patterns(size: torch.Size, device: torch.device) -> Tensor:
    draws = np.random.default_rng(0).standard_normal((NOISE_PATTERNS, *size), np.float32)
    return torch.from_numpy(NOISE * draws).to(device)

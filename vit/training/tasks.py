"""What a model is trained to do, and how it is scored. Nothing here waits for the device."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from vit.model import ViT
from vit.patches import patchify
from vit.stress_sets import STRESS_SETS
from vit.token_drop import take_tokens
from vit.training.feed import DeviceData, Split
from vit.training.job import NOISE, Job

Change = Callable[[Tensor, Tensor], Tensor]  # of pixels, given their places in the split

CALIBRATION_BINS = 15


class _Task:
    def __init__(self, job: Job, data: DeviceData) -> None:
        self.job, self.data = job, data

    def _batches(self, split: Split) -> Iterator[tuple[Tensor, Tensor]]:
        # With no activations to keep, four batches need about the memory of one in training.
        size = 4 * self.job.params.batch_size if self.data.device.type == "cuda" else 128
        return self.data.batches(split, size, self.job.eval_size, self.job.sampling)


class Classify(_Task):
    def loss(self, model: ViT, images: Tensor, targets: Tensor, generator: Generator) -> Tensor:
        smoothing = self.job.params.label_smoothing
        return F.cross_entropy(model(images).float(), targets, label_smoothing=smoothing)

    def validate(self, model: ViT, thorough: bool) -> dict[str, Tensor]:
        logits, labels = self._logits(model, "val"), self._labels("val")
        hits = (logits.argmax(1) == labels).double()
        scores = {"val_acc": hits.mean(), "val_loss": F.cross_entropy(logits, labels)}
        if thorough or self.job.objective == "robust_acc":
            scores |= self._stress_scores(model, scores["val_acc"])
        if thorough:
            scores["ece"] = calibration_error(logits.softmax(1).amax(1), hits)
            scores["bal_acc"] = balanced_accuracy(hits, labels, logits.shape[1])
        if thorough and not self.job.params.flip:
            scores |= self._mirror_scores(model, hits)
        return scores

    def test(self, model: ViT) -> dict[str, Tensor]:
        """Each image is scored clean, and under one of the stress sets in turn."""
        return {
            "clean": self._hits(model, "test").byte(),
            "stressed": self._hits(model, "test", self.data.stress.occlude_in_turn).byte(),
        }

    def _stress_scores(self, model: ViT, clean: Tensor) -> dict[str, Tensor]:
        each = {
            f"{name}_acc": self._hits(model, "val", self._stress_set(index)).mean()
            for index, name in enumerate(STRESS_SETS)
        }
        mean = torch.stack([*each.values()]).mean()
        return {"stress_acc": mean, "robust_acc": (clean + mean) / 2, **each, "gap": clean - mean}

    def _mirror_scores(self, model: ViT, hits: Tensor) -> dict[str, Tensor]:
        """They show whether a final model may flip its images."""
        labels, classes = self._labels("val"), len(self.data.dataset.classes)
        mirrored = self._hits(model, "val", lambda pixels, _: pixels.flip(3))
        retained = _sum_by(mirrored, labels, classes) / _sum_by(hits, labels, classes)  # by class
        return {"mirror_acc": mirrored.mean(), "mirror_min": retained.nan_to_num(0, 1).min()}

    def _stress_set(self, index: int) -> Change:
        stress = self.data.stress
        return lambda pixels, places: stress.occlude(pixels, places, torch.full_like(places, index))

    def _hits(self, model: ViT, split: Split, change: Change | None = None) -> Tensor:
        return (self._logits(model, split, change).argmax(1) == self._labels(split)).double()

    def _logits(self, model: ViT, split: Split, change: Change | None = None) -> Tensor:
        changed = (change(*batch) if change else batch[0] for batch in self._batches(split))
        return torch.cat([model(self.data.normalise(pixels)) for pixels in changed]).float()

    def _labels(self, split: Split) -> Tensor:
        _, rows = self.data.rows(split, self.job.eval_size, self.job.sampling)
        return self.data.labels[rows]


class Denoise(_Task):
    """The data's mean and spread are both taken as 0.5, which puts images in [-1, 1]."""

    def loss(self, model: ViT, images: Tensor, targets: Tensor, generator: Generator) -> Tensor:
        noise = torch.empty_like(images).normal_(0, NOISE, generator=generator)
        tokens, kept = model.encode(images + noise)
        wanted = take_tokens(patchify(images, model.params.patch_size), kept)
        return F.mse_loss(model.head(tokens).float(), wanted)

    def validate(self, model: ViT, thorough: bool) -> dict[str, Tensor]:
        return {"val_mse": self._errors(model, "val").mean()}

    def test(self, model: ViT) -> dict[str, Tensor]:
        return {"mse": self._errors(model, "test")}

    def _errors(self, model: ViT, split: Split) -> Tensor:
        errors = []
        for pixels, places in self._batches(split):
            clean = self.data.normalise(pixels)
            cleaned = model(self.data.stress.add_noise(clean, places))
            errors.append((cleaned - clean).square().mean((1, 2, 3)))
        return torch.cat(errors)


def task_for(job: Job, data: DeviceData) -> Classify | Denoise:
    return Classify(job, data) if data.dataset.classes else Denoise(job, data)


def calibration_error(confidence: Tensor, hits: Tensor) -> Tensor:
    """How far confidence is from accuracy, averaged over bins of confidence."""
    bins = (confidence * CALIBRATION_BINS).long().clamp(max=CALIBRATION_BINS - 1)
    return _sum_by(confidence - hits, bins, CALIBRATION_BINS).abs().sum() / len(hits)


def balanced_accuracy(hits: Tensor, labels: Tensor, classes: int) -> Tensor:
    """The mean accuracy of the classes that occur."""
    return (
        _sum_by(hits, labels, classes) / _sum_by(torch.ones_like(hits), labels, classes)
    ).nanmean()


def _sum_by(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Unlike `bincount`, this neither waits for a GPU nor adds in a varying order."""
    return ((groups[:, None] == torch.arange(count, device=groups.device)) * values[:, None]).sum(0)

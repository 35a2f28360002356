import math

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from vit.model import ViT
from vit.preprocess import Normalise
from vit.stress_sets import STRESS_SETS
from vit.tasks.classify.spec import ROBUST_ACC
from vit.tasks.held_out import HeldOut
from vit.tasks.metric import Scores
from vit.tasks.task import Batch, Task, Tensors, Wanted

CALIBRATION_BINS, WORST_MISTAKES = 15, 16


class Classify(Task):
    def loss(self, model: ViT, batch: Batch, generator: Generator) -> Tensor:
        logits, targets = model(batch.images).float(), batch.labels
        if batch.own_share is not None:
            targets = batch.mix(_one_hot(batch.labels, logits.shape[1]).float())
        return F.cross_entropy(logits, targets, label_smoothing=model.params.label_smoothing)

    def trivial_loss(self, classes: int) -> float:
        return 1 + math.log1p(classes)

    def validate(self, model: ViT, split: HeldOut, wanted: Wanted) -> Tensors:
        logits, labels = split.outputs(model), split.labels
        hits = _hits(logits, labels)
        scores = {"val_acc": hits.mean(), "val_loss": F.cross_entropy(logits, labels)}
        if wanted.stress or wanted.objective == ROBUST_ACC.name:
            scores |= _stress_scores(model, split, scores["val_acc"])
        if wanted.details:
            scores["ece"] = calibration_error(logits.softmax(1).amax(1), hits)
            scores["bal_acc"] = balanced_accuracy(hits, labels, logits.shape[1])
        if wanted.details and not model.params.flip:
            scores |= _mirror_scores(model, split, hits)
        return scores

    def score_images(self, model: ViT, split: HeldOut) -> Tensors:
        """Each image is scored clean, and under one of the stress sets in turn."""
        changes = {"clean": None, "stressed": split.data.stress.occlude_in_turn}
        return {
            name: _hits(split.outputs(model, change), split.labels).byte()
            for name, change in changes.items()
        }

    def evaluate(self, model: ViT, split: HeldOut) -> tuple[Scores, Tensors]:
        logits, labels = split.outputs(model), split.labels
        hits, confidence = _hits(logits, labels), logits.softmax(1).amax(1)
        wrong = (hits == 0).nonzero()[:, 0]
        worst = wrong[confidence[wrong].argsort(descending=True)[:WORST_MISTAKES]]
        scores = {
            "test_acc": int(hits.sum()) / len(hits),
            "test_bal_acc": float(balanced_accuracy(hits, labels, logits.shape[1])),
        }
        return scores, {
            "labels": labels.int(),
            "predictions": logits.argmax(1).int(),
            "confidence": confidence,
            "worst": worst,  # indices in the split of the most confident mistakes
            "worst_images": split.stored_images(worst),
        }

    def probe_targets(self, labels: Tensor, outputs: int) -> Tensor:
        return _one_hot(labels, outputs).float()

    def probe_gain(self, outputs: Tensor, labels: Tensor) -> float:
        """A little smoothing keeps it finite where every image is right."""
        gains = torch.logspace(0, 1.7, 35).tolist()
        return min(
            gains,
            key=lambda gain: float(F.cross_entropy(gain * outputs, labels, label_smoothing=0.01)),
        )

    def predictions(self, outputs: Tensor, normalise: Normalise) -> Tensor:
        return outputs.softmax(1)


TASK = Classify()


def _hits(logits: Tensor, labels: Tensor) -> Tensor:
    return (logits.argmax(1) == labels).double()


def _stress_scores(model: ViT, split: HeldOut, clean: Tensor) -> Tensors:
    each = {
        f"{name}_acc": _hits(
            split.outputs(model, split.data.stress.sets[number]), split.labels
        ).mean()
        for number, name in enumerate(STRESS_SETS)
    }
    mean = torch.stack([*each.values()]).mean()
    return {"stress_acc": mean, "robust_acc": (clean + mean) / 2, **each, "gap": clean - mean}


def _mirror_scores(model: ViT, split: HeldOut, hits: Tensor) -> Tensors:
    """They show whether a final model may flip its images."""
    logits, labels = split.outputs(model, lambda pixels, _: pixels.flip(3)), split.labels
    mirrored, classes = _hits(logits, labels), logits.shape[1]
    retained = _sum_by(mirrored, labels, classes) / _sum_by(hits, labels, classes)  # by class
    return {"mirror_acc": mirrored.mean(), "mirror_min": retained.nan_to_num(0, 1).min()}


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
    return (_one_hot(groups, count) * values[:, None]).sum(0)


def _one_hot(labels: Tensor, count: int) -> Tensor:
    """Boolean (N, count). `F.one_hot` would read the labels to check them."""
    return labels[:, None] == torch.arange(count, device=labels.device)

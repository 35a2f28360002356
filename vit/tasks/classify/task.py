import math

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from vit.model import ViT
from vit.preprocess import Normalise
from vit.stress_sets import STRESS_SETS
from vit.tasks.calibrating import fit_calibration
from vit.tasks.calibration import Calibration
from vit.tasks.classify.spec import BAL_ACC, ROBUST_ACC
from vit.tasks.gains import softmax_gain
from vit.tasks.held_out import HeldOut
from vit.tasks.metric import Scores
from vit.tasks.task import WORST_MISTAKES, Batch, Task, Tensors, Wanted

CALIBRATION_BINS = 15
SHIFT_SPREAD = 0.5  # in logits: what weighting the classes may have left to correct


class Classify(Task):
    has_one_hot_targets = True

    def loss(self, model: ViT, batch: Batch, generator: Generator) -> Tensor:
        logits, targets = model(batch.images).float(), batch.labels
        classes, smoothing = logits.shape[1], model.params.label_smoothing
        if batch.weights is not None:  # they weigh an image's whole target, before it is mixed
            smooth = (1 - smoothing) * _one_hot(batch.labels, classes) + smoothing / classes
            return F.cross_entropy(logits, batch.mix(batch.weights[:, None] * smooth))
        if batch.own_share is not None:
            targets = batch.mix(_one_hot(batch.labels, classes).float())
        return F.cross_entropy(logits, targets, label_smoothing=smoothing)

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
        if wanted.details or wanted.objective == BAL_ACC.name:
            scores["bal_acc"] = mean_of_classes(hits, labels, logits.shape[1])
        if wanted.objective == BAL_ACC.name:
            losses = F.cross_entropy(logits, labels, reduction="none")
            scores["val_loss"] = mean_of_classes(losses, labels, logits.shape[1])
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
            "test_bal_acc": float(mean_of_classes(hits, labels, logits.shape[1])),
            "test_ece": float(calibration_error(confidence, hits)),
        }
        if logits.shape[1] == len(labels.unique()) == 2:
            scores["test_auc"] = float(roc_auc(logits[:, 1] - logits[:, 0], labels == 1))
        return scores, {
            "labels": labels.int(),
            "predictions": logits.argmax(1).int(),
            "confidence": confidence,
            "worst": worst,  # indices in the split of the most confident mistakes
            "worst_images": split.stored_images(worst),
        }

    def calibrate(self, outputs: Tensor, labels: Tensor, weights: Tensor | None) -> Calibration:
        """A temperature changes no answer. Only weighted classes get shifts, which may."""
        # Weighted images say less than as many plain ones.
        counts = 1 if weights is None else weights * weights.sum() / weights.square().sum()

        def total_loss(logits: Tensor) -> Tensor:
            return (counts * F.cross_entropy(logits, labels, reduction="none")).sum()

        return fit_calibration(outputs, total_loss, 0 if weights is None else SHIFT_SPREAD)

    def as_labels(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(1)

    def probe_targets(self, labels: Tensor, outputs: int) -> Tensor:
        return _one_hot(labels, outputs).float()

    def probe_gain(self, outputs: Tensor, labels: Tensor) -> float:
        return softmax_gain(outputs, labels)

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


def mean_of_classes(values: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Of those that occur, each with the mean of its images."""
    counts = _sum_by(torch.ones_like(values), labels, classes)
    return (_sum_by(values, labels, classes) / counts.clamp(min=1)).sum() / (counts > 0).sum()


def roc_auc(scores: Tensor, is_positive: Tensor) -> Tensor:
    """The chance that a positive scores above a negative. A tie counts half."""
    negatives, positives = scores[~is_positive].sort().values, scores[is_positive]
    below = torch.searchsorted(negatives, positives)
    not_above = torch.searchsorted(negatives, positives, right=True)
    return (below + not_above).double().mean() / (2 * len(negatives))


def _sum_by(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Unlike `bincount`, this neither waits for a GPU nor adds in a varying order."""
    return (_one_hot(groups, count) * values[:, None]).sum(0)


def _one_hot(labels: Tensor, count: int) -> Tensor:
    """Boolean (N, count). `F.one_hot` would read the labels to check them."""
    return labels[:, None] == torch.arange(count, device=labels.device)

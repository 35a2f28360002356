import torch.nn.functional as F
from torch import Generator, Tensor

from vit.model import ViT
from vit.tasks.calibration import Calibration
from vit.tasks.held_out import HeldOut
from vit.tasks.metric import Scores
from vit.tasks.task import WORST_MISTAKES, Batch, Task, Tensors, Wanted

SMOOTH_WITHIN = 0.25  # standard units; beyond, the loss is the absolute error


class Regress(Task):
    def loss(self, model: ViT, batch: Batch, generator: Generator) -> Tensor:
        targets = batch.mix(batch.labels[:, None])
        return F.smooth_l1_loss(model(batch.images).float(), targets, beta=SMOOTH_WITHIN)

    def trivial_loss(self, classes: int) -> float:
        return 1.0

    def targets(self, labels: Tensor, calibration: Calibration) -> Tensor:
        return (labels - calibration.shift[0]) / calibration.scale

    def validate(self, model: ViT, split: HeldOut, wanted: Wanted) -> Tensors:
        errors = _errors(split.outputs(model), split.labels)
        return {
            "val_mae": errors.mean(),
            "val_rmse": errors.square().mean().sqrt(),
            "val_loss": errors.mean() / split.calibration.scale,
        }

    def score_images(self, model: ViT, split: HeldOut) -> Tensors:
        return {"mae": _errors(split.outputs(model), split.labels)}

    def calibrate(self, outputs: Tensor, labels: Tensor, weights: Tensor | None) -> Calibration:
        """A short fine-tuning can leave all answers too high or too low."""
        return Calibration(shift=(float((labels - outputs[:, 0]).median()),))

    def evaluate(self, model: ViT, split: HeldOut) -> tuple[Scores, Tensors]:
        outputs, labels = split.outputs(model), split.labels
        errors = _errors(outputs, labels)
        mean_square = float(errors.square().mean())
        scores = {"test_mae": float(errors.mean()), "test_rmse": mean_square**0.5}
        if variance := float(labels.double().var(correction=0)):
            scores["test_r2"] = 1 - mean_square / variance
        worst = errors.argsort(descending=True)[:WORST_MISTAKES]
        return scores, {
            "labels": labels,
            "predictions": outputs[:, 0],
            "worst": worst,
            "worst_images": split.stored_images(worst),
        }


TASK = Regress()


def _errors(outputs: Tensor, labels: Tensor) -> Tensor:
    return (outputs[:, 0].double() - labels).abs()

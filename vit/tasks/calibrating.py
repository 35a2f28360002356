"""Applies a calibration, and fits one to images that a model has not trained on."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from vit.tasks.calibration import Calibration


def calibrated(outputs: Tensor, calibration: Calibration) -> Tensor:
    scale, shift = calibration.scale, calibration.shift
    return scale * outputs + (shift[0] if len(shift) == 1 else outputs.new_tensor(shift))


def fit_calibration(
    logits: Tensor, total_loss: Callable[[Tensor], Tensor], shift_spread: float = 0
) -> Calibration:
    """The most probable one, under normal priors that keep a few images from moving it far.

    `total_loss` is the negative log-likelihood of logits on the host. A `shift_spread` of 0 fits a
    temperature alone.
    """
    from scipy.optimize import minimize  # late: a model that only predicts has no SciPy

    logits = logits.to("cpu", torch.float64)

    @torch.enable_grad()
    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        """`point` is the scale's logarithm, and each shift in units of its spread."""
        values = torch.tensor(point, requires_grad=True)
        loss = total_loss(values[0].exp() * logits + shift_spread * values[1:])
        loss = loss + values.square().sum() / 2
        return loss.item(), torch.autograd.grad(loss, values)[0].numpy()

    best = minimize(loss_and_gradient, np.zeros(1 + logits.shape[1]), jac=True, method="L-BFGS-B").x
    log_scale, shift = best[0], best[1:]
    return Calibration(
        scale=np.exp(log_scale),
        shift=(shift_spread * shift).tolist() if shift_spread else (0.0,),
    )

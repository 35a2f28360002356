"""Applies a calibration, and fits one to images that a model has not trained on."""

from collections.abc import Callable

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
    logits = logits.to("cpu", torch.float64)
    # The scale's logarithm, and each shift in units of its spread
    values = logits.new_zeros(1 + logits.shape[1]).requires_grad_()
    optimiser = torch.optim.LBFGS([values], max_iter=100, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimiser.zero_grad()
        loss = total_loss(values[0].exp() * logits + shift_spread * values[1:])
        (loss := loss + values.square().sum() / 2).backward()
        return loss.detach()

    optimiser.step(objective)
    log_scale, shift = values.detach().tensor_split([1])
    return Calibration(
        scale=float(log_scale.exp()),
        shift=(shift_spread * shift).tolist() if shift_spread else (0.0,),
    )

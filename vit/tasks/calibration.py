"""What turns a model's raw outputs into answers that can be taken at their word. No torch."""

import numpy as np

from vit.params import Settings


class Calibration(Settings):
    """The outputs are multiplied by `scale`, and `shift` is added."""

    scale: float = 1.0
    shift: tuple[float, ...] = (0.0,)  # for each output, or one for all
    thresholds: tuple[float, ...] = ()  # the probability from which each tag is given

    def then(self, other: "Calibration") -> "Calibration":
        """Both in one."""
        shift = other.scale * np.array(self.shift) + other.shift
        return other.replace(scale=other.scale * self.scale, shift=shift.tolist())

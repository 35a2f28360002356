"""What turns a model's raw outputs into answers that can be taken at their word. No torch."""

from vit.params import Settings


class Calibration(Settings):
    """The outputs are multiplied by `scale`, and `shift` is added."""

    scale: float = 1.0
    shift: tuple[float, ...] = (0.0,)  # for each output, or one for all
    thresholds: tuple[float, ...] = ()  # the probability from which each tag is given

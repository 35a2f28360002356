from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Exported:
    """A written model, as its users will load it."""

    predict: Callable[[np.ndarray], np.ndarray]  # like `Predictor.predict`, on stored images
    usage: str  # one line, with {folder} for where it lies
    # The same through its library's own resizing, if the model does not hold that
    predict_as_resized: Callable[[np.ndarray], np.ndarray] | None = None

"""The MLflow model's loader. It is copied into the model beside `vit`, and imports no more."""

import numpy as np
from mlflow import MlflowException

from vit.predictor import load_for_use


class ServedModel:
    def __init__(self, path: str) -> None:
        self.predictor = load_for_use(path)

    def predict(self, images: np.ndarray) -> np.ndarray:
        try:
            return self.predictor.predict(_as_uint8(images))
        except (ValueError, TypeError) as error:  # a server shows only its own errors' messages
            shape = ", ".join(map(str, ("N", *self.predictor.config.shape)))
            raise MlflowException.invalid_parameter_value(
                f"Send images of shape ({shape}), as whole numbers from 0 to 255 ({error})."
            ) from None


def _as_uint8(images: np.ndarray) -> np.ndarray:
    """JSON has no types of number, so the values decide."""
    if images.dtype == np.uint8:
        return images
    values = np.array(images.tolist())
    low, high = values.min(), values.max()
    is_scaled = values.dtype.kind != "i" and high == 1  # white, once divided by 255
    if is_scaled or low < 0 or high > 255 or (values % 1 != 0).any():
        raise ValueError(f"these are {values.dtype}, from {low:g} to {high:g}")
    return values.astype(np.uint8)


_load_pyfunc = ServedModel  # the name under which MLflow looks for a model's loader

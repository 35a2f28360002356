"""The MLflow model's loader. It is copied into the model beside `vit`, and imports no more."""

import base64
import io
from typing import Any

import numpy as np
from mlflow import MlflowException

from vit.data.decode import UnreadableImage, as_image
from vit.predictor import load_for_use


class ServedModel:
    def __init__(self, path: str) -> None:
        self.predictor = load_for_use(path)

    def predict(self, images: np.ndarray) -> np.ndarray | list[dict[str, Any]]:
        """Pixels get the bare predictions. Files, as bytes or in base64, get labels too."""
        try:
            if images.ndim == 1 and len(images) and isinstance(images[0], str | bytes):
                return self._answers(self.predictor.predict(list(map(_content, images))))
            if images.shape[1:] != self.predictor.config.shape:
                raise ValueError(f"these have the shape {images.shape}")
            return self.predictor.predict(_as_uint8(images))
        except (ValueError, TypeError) as error:  # a server shows only its own errors' messages
            shape = ", ".join(map(str, ("N", *self.predictor.config.shape)))
            cause = error.cause if isinstance(error, UnreadableImage) else error
            raise MlflowException.invalid_parameter_value(
                f"Send a list of image files in base64, or pixels of shape ({shape}), as whole "
                f"numbers from 0 to 255 ({cause})."
            ) from None

    def _answers(self, predictions: np.ndarray) -> list[dict[str, Any]]:
        classes, labels = self.predictor.classes, self.predictor.as_labels(predictions)
        if self.predictor.config.head.dense:
            return [{"image": _as_base64(pixels)} for pixels in labels]
        if not classes:
            return [{"predicted": label} for label in labels]
        return [
            {"label": label, "probabilities": dict(zip(classes, row.tolist(), strict=True))}
            for label, row in zip(labels, predictions, strict=True)
        ]


def _content(file: str | bytes) -> bytes:
    """Text is never taken for a path: a client must not reach the server's files."""
    if isinstance(file, bytes):
        return file
    if not isinstance(file, str):
        raise TypeError("the list mixes files and other things")
    return base64.urlsafe_b64decode(file.rpartition("base64,")[2])  # also as a data URL


def _as_base64(pixels: np.ndarray) -> str:
    as_image(pixels).save(file := io.BytesIO(), "png")
    return base64.b64encode(file.getvalue()).decode()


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

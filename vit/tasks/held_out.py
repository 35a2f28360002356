"""Validation or test images, as a task scores a model on them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from vit.device_data import DeviceData, Rows
from vit.model import ViT
from vit.preprocess import Normalise, as_pixels
from vit.tasks.calibrating import calibrated
from vit.tasks.calibration import Calibration

Change = Callable[[Tensor, Tensor], Tensor]  # of pixels, given their indices in the split


@dataclass(frozen=True)
class HeldOut:
    data: DeviceData
    rows: Rows
    normalise: Normalise
    batch_size: int
    calibration: Calibration = field(default_factory=Calibration)

    @property
    def labels(self) -> Tensor:
        return self.data.labels[self.rows.on_device]

    def batches(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Pixels (B, C, H, W) in 0-1, and their indices (B,) in this split."""
        for start in range(0, len(self.rows.on_host), self.batch_size):
            images = self.data.gather(self.rows, slice(start, start + self.batch_size))
            yield as_pixels(images), torch.arange(start, start + len(images), device=images.device)

    def outputs(self, model: ViT, change: Change | None = None) -> Tensor:
        """In float32 and calibrated, for all of the images."""
        changed = (change(*batch) if change else batch[0] for batch in self.batches())
        outputs = torch.cat([model(self.normalise(pixels)) for pixels in changed])
        return calibrated(outputs.float(), self.calibration)

    def stored_images(self, indices: Tensor) -> Tensor:
        """uint8 (N, H, W, C), on the host."""
        return torch.from_numpy(self.data.dataset.images[self.rows.on_host[indices.cpu().numpy()]])

"""A published denoiser, and then a search that has no more training FLOPs for any trial.

python -m examples.denoise --data CIFAR10
"""

import argparse
from statistics import fmean

import torch

from examples.stepping import train_epochs
from pipeline.inputs.loading import load_data
from pipeline.search import Options, search
from vit.data import Dataset
from vit.device_data import DeviceData
from vit.params import Params
from vit.training.backend import Backend
from vit.training.job import Job
from vit.training.trainer import Trainer

REFERENCE = Job(
    params=Params(
        patch_size=4, dim=128, depth=2, heads=4, positions="row_col", augment="none",
        optimizer="adamw", lr=1e-3, weight_decay=0.01, schedule="constant", batch_size=128,
    ),
    task="denoise", epochs=5, epoch_size=60 * 128,  # 300 steps
)  # fmt: skip


def reference_errors(dataset: Dataset) -> torch.Tensor:
    """On each test image. The weights start as PyTorch's own layers do, and not as ours."""
    backend = Backend.best(gpu=True)
    trainer = Trainer(REFERENCE, DeviceData(dataset, backend.device), backend)
    for name, weight in trainer.optimiser.named_master().items():
        if name.startswith("positions"):
            weight.normal_(0, 0.02, generator=trainer.generator)
        elif weight.ndim == 2:
            bound = weight.shape[0 if name.endswith("down_weight") else 1] ** -0.5
            weight.uniform_(-bound, bound, generator=trainer.generator)
    trainer.restore(trainer.state())
    for epoch, losses in enumerate(train_epochs(trainer), 1):
        print(f"The reference's loss in epoch {epoch}: {fmean(losses):.4f}")
    return trainer.score_test_images()["mse"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    options = Options(
        data=parser.parse_args().data, task="denoise", limit=8192, space="denoise",
        equal="compute", epochs=4, trials=10, final_epochs=0,  # 4 epochs are 256 such steps
    )  # fmt: skip
    summary = search(options)
    assert summary
    errors = reference_errors(load_data(options))
    print(
        f"\nReference: {errors[:1024].mean():.4f} on 1,024 test images, {errors.mean():.4f} on all"
    )
    print(f"Searched:  {summary.best.test['test_mse']:.4f} on all")

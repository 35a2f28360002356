"""A published denoiser, and then a search that has no more training FLOPs for any trial.

python -m examples.denoise --data CIFAR10
"""

import argparse
import asyncio
import tempfile
from pathlib import Path

from safetensors.numpy import load_file

from pipeline.inputs import load_data
from pipeline.search import Options, search
from vit.params import Params
from vit.training.device import Backend
from vit.training.engine import Engine
from vit.training.job import SCORES_FILE, Assignment, Job

REFERENCE = Job(
    params=Params(
        patch_size=4, dim=128, depth=2, heads=4, positions="row_col", augment="none",
        optimizer="adamw", lr=1e-3, weight_decay=0.01, schedule="constant", batch_size=128,
    ),
    epochs=5, epoch_size=60 * 128,  # 300 steps
    objective="val_mse", test=True,
)  # fmt: skip

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    options = Options(
        data=parser.parse_args().data, task="denoise", limit=8192, space="denoise",
        equal="compute", epochs=4, trials=10, final_epochs=0,  # 4 epochs are 256 such steps
    )  # fmt: skip
    summary = search(options)
    assert summary

    with tempfile.TemporaryDirectory() as folder:
        engine = Engine(load_data(options), Backend.best(gpu=True))
        asyncio.run(engine.advance(Assignment(REFERENCE, Path(folder)), 0, REFERENCE.epochs, 1e9))
        errors = load_file(Path(folder, SCORES_FILE))["mse"]
    print(
        f"\nReference: {errors[:1024].mean():.4f} on 1,024 test images, {errors.mean():.4f} on all"
    )
    print(f"Searched:  {summary.best.test['test_mse']:.4f} on all")

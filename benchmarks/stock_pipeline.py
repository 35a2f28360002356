"""The peer: Ray Tune, timm and MLflowLoggerCallback, glued together as their manuals show.

python -m benchmarks.stock_pipeline DATA.npz TRIALS.json EPOCHS {loader,device}
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pipeline.tracking  # noqa: F401 (switches MLflow's telemetry off)
from pipeline.executor.runtime import PRIVATE


def train(config: dict[str, Any], arrays: dict[str, Any], epochs: int, feed: str) -> None:
    import torch
    from ray import tune
    from torch.utils.data import DataLoader
    from torchvision.transforms import v2

    from benchmarks import timm_peer
    from vit.params import Params

    params, device = Params(**config["params"]), "cuda" if torch.cuda.is_available() else "cpu"
    x, y, val_x, val_y = (
        torch.tensor(arrays[name]) for name in ("x_train", "y_train", "x_val", "y_val")
    )
    model = timm_peer.build(params, arrays["x_train"].shape[1:], int(y.max()) + 1).to(device)
    optimiser, side = timm_peer.adamw(model, params), x.shape[1]
    steps = epochs * (len(x) // params.batch_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, params.lr, steps, pct_start=0.05)
    val_x, val_y = val_x.to(device), val_y.to(device)

    class Images(torch.utils.data.Dataset):
        augment = v2.Compose([v2.RandomCrop(side, side // 8), v2.RandomHorizontalFlip()])

        def __len__(self) -> int:
            return len(x)

        def __getitem__(self, row: int) -> tuple[torch.Tensor, torch.Tensor]:
            return self.augment(x[row].permute(2, 0, 1)).permute(1, 2, 0), y[row]

    workers = 3 if device == "cuda" else 0  # a trial on a CPU has only its own core
    loader = DataLoader(
        Images(), params.batch_size, shuffle=True, drop_last=True, num_workers=workers,
        persistent_workers=workers > 0, pin_memory=device == "cuda",
    )  # fmt: skip
    if feed == "device":
        x, y = x.to(device), y.to(device)

    def batches() -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        if feed == "loader":
            for images, labels in loader:
                images = timm_peer.normalise(images.to(device, non_blocking=True))
                yield images, labels.to(device, non_blocking=True)
        else:
            order = torch.randperm(len(x), device=device)[: len(loader) * params.batch_size]
            for rows in order.split(params.batch_size):
                yield timm_peer.crop_and_flip(x, rows), y[rows]

    for _ in range(epochs):
        model.train()
        for images, labels in batches():
            optimiser.zero_grad()
            timm_peer.loss_of(model, images, labels).backward()
            optimiser.step()
            schedule.step()
        model.eval()
        with torch.no_grad(), torch.autocast("cuda", torch.bfloat16, enabled=device == "cuda"):
            predictions = [model(timm_peer.normalise(each)).argmax(1) for each in val_x.split(1024)]
        tune.report({"val_acc": (torch.cat(predictions) == val_y).float().mean().item()})


def main(data: str, trials: str, epochs: str, feed: str) -> None:
    # Loopback only and no metadata probe; the rest of Ray's start-up is left as it comes.
    Path("ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(PRIVATE, HOME=str(Path.cwd()), RAY_USAGE_STATS_ENABLED="0")
    import numpy as np
    import ray
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    class Announce(tune.Callback):
        def on_trial_result(self, *_: Any, **info: Any) -> None:
            print(f"val_acc {info['result']['val_acc']:.2%}", flush=True)

    ray.init("local", include_dashboard=False, resources={"TPU": 0})
    on_gpu, at_once = "GPU" in ray.cluster_resources(), {"loader": 4, "device": 8}[feed]
    share = {"gpu": 1 / at_once, "cpu": 0} if on_gpu else {"cpu": 1.0}
    trainable = tune.with_parameters(
        train, arrays=dict(np.load(data)), epochs=int(epochs), feed=feed
    )
    tune.Tuner(
        tune.with_resources(trainable, share),
        param_space={"params": tune.grid_search(json.loads(Path(trials).read_text()))},
        tune_config=tune.TuneConfig(reuse_actors=True),
        run_config=tune.RunConfig(
            storage_path=str(Path("ray_results").absolute()),
            callbacks=[
                Announce(),
                MLflowLoggerCallback("sqlite:///mlflow.db", experiment_name="x"),
            ],
            failure_config=tune.FailureConfig(fail_fast=True),
            verbose=0,
        ),
    ).fit()


if __name__ == "__main__":
    main(*sys.argv[1:])

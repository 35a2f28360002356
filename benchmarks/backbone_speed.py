"""Images a second of DINOv2-S at 64 tokens on this CPU, beside timm: frozen, and fine-tuning.

python -m benchmarks.backbone_speed [--seconds 3] [--rounds 3] [--compile]

The sides take turns, and each one's best round counts, since shared cores vary in speed.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

from benchmarks import dinov2, timm_peer
from benchmarks.bare_engine import noise_images
from benchmarks.reporting import print_table
from pipeline.system.machine import usable_cores
from vit.cpu import cpu_has_bf16
from vit.data import Dataset
from vit.engine.engine import Engine
from vit.engine.lanes import Lane
from vit.engine.probe_run import ProbeRun
from vit.engine.protocol import Assignment
from vit.training.backend import Backend
from vit.training.job import Job
from vit.training.trainer import Trainer

SIDE, BATCH, CLASSES = 112, 32, 10
Step = Callable[[], object]  # on one batch


def photo_crops(count: int) -> Dataset:
    """Images of noise are too alike for a probe to take int8."""
    photo = load_sample_image("china.jpg")
    crops = extract_patches_2d(photo, (SIDE, SIDE), max_patches=count, random_state=0)
    return replace(noise_images(SIDE, count), images=crops.astype(np.uint8))


def our_steps() -> tuple[Step, Step]:
    """A probe's, which keeps the features of all 12 blocks, and a fine-tuning's."""
    engine = Engine(photo_crops(8 * BATCH), Backend.best(gpu=False))
    job, home = dinov2.starting(Job(params=dinov2.params(), epochs=10_000, task="classify"), SIDE)
    backend = engine.backend.for_job(job)
    trainer = Trainer(job, engine.data, backend, home)
    trainer.draw_epoch(1)
    frozen = job.replace(params=job.params.replace(tuned_blocks=0), probe_depths=(12,))
    probe = ProbeRun(Assignment(frozen, home / "probe", home), engine.data, backend, Lane())
    print(f"Our probe runs on {probe._training_model.ops.name}.")
    return lambda: probe.features_of(slice(BATCH, 2 * BATCH)), trainer.step


def timm_steps(precision: str, compiled: bool) -> tuple[Step, Step]:
    dtype = torch.bfloat16 if precision == "bf16 weights" else torch.float32
    model = dinov2.in_timm(SIDE, CLASSES).to(dtype)
    optimiser = timm_peer.adamw(model, dinov2.params())
    forward = torch.compile(model) if compiled else model
    images = torch.randint(256, (BATCH, SIDE, SIDE, 3), dtype=torch.uint8)
    labels = torch.randint(CLASSES, (BATCH,))

    def outputs() -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16 autocast"):
            return forward(timm_peer.normalise(images).to(dtype))

    def train() -> None:
        optimiser.zero_grad()
        F.cross_entropy(outputs().float(), labels).backward()
        optimiser.step()

    return torch.no_grad()(outputs), train


def speed(step: Step, seconds: float) -> float:
    batches, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        step()
        batches += 1
    return batches * BATCH / elapsed


def main(seconds: float, rounds: int, compiled: bool) -> None:
    precisions = ["float32", "bf16 autocast", "bf16 weights"] if cpu_has_bf16() else ["float32"]
    sides = {f"timm, {each}": timm_steps(each, compiled=False) for each in precisions}
    if compiled:
        sides[f"timm, {precisions[-1]}, compiled"] = timm_steps(precisions[-1], compiled=True)
    sides["ours"] = our_steps()
    torch.set_num_threads(usable_cores())
    best = {step: 0.0 for steps in sides.values() for step in steps}
    for step in best:
        step()  # compiles, and warms up
    for _ in range(rounds):
        best = {step: max(before, speed(step, seconds)) for step, before in best.items()}

    rows = []
    for kind, name in enumerate(("frozen", "fine-tuning")):
        *theirs, ours = speeds = [best[steps[kind]] for steps in sides.values()]
        ratios = [f"{ours / each:.2f}" for each in (theirs[0], max(theirs))]
        rows.append([name, *(f"{each:.0f}" for each in speeds), *ratios])
    print_table(["images a second", *sides, "ratio to float32", "to the best"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="Also try timm under torch.compile.")
    flags = parser.parse_args()
    main(flags.seconds, flags.rounds, flags.compile)

"""Images a second on one GPU: our lanes beside compiled timm, with the same model and optimiser.

python -m benchmarks.throughput [--seconds 2] [--shapes table others dinov2] [--brief]
"""

import argparse
import asyncio
import gc
import multiprocessing
import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from statistics import geometric_mean

import torch

from benchmarks import dinov2, timm_peer
from benchmarks.bare_engine import noise_images, steady_speed
from benchmarks.reporting import print_table
from search_spaces import read_space
from search_spaces.fitting import fit_space
from vit.cost import cost_of
from vit.engine.engine import Engine
from vit.engine.sharing import default_lanes
from vit.params import Params
from vit.shapes import Head
from vit.training.backend import Backend
from vit.training.job import Job

Case = tuple[int, Params]  # the images' side, and the model
COMMON = {"pool": "cls", "optimizer": "adamw", "augment": "crop", "flip": True, "lr": 1e-3}
PROCESSES = 6
MODES = {"default": "timm", "reduce-overhead": "timm, CUDA graphs"}  # of torch.compile


def case(side: int, dim: int, depth: int, heads: int, patch: int, batch: int) -> Case:
    shape = {"dim": dim, "depth": depth, "heads": heads, "patch_size": patch, "batch_size": batch}
    return side, Params.model_validate(COMMON | shape)


def table_cases() -> list[Case]:
    return [
        case(32, 64, 4, 4, 8, 64),
        case(32, 128, 6, 2, 4, 256),
        *(case(32, 256, 6, 4, patch, 256) for patch in (8, 4, 2)),
    ]


def other_cases() -> list[Case]:
    """Larger images, and three draws from the `full` space among the drop types that timm has."""
    space = fit_space(read_space("full"), (32, 32, 3), {}, (16, 64, 256))
    draws = (
        each for each in space.shuffled(random.Random(0)) if each["drop_type"] in ("none", "remove")
    )
    uncapped = COMMON | {"max_drop": 1.0, "min_keep": 1}
    drawn = [(32, Params.model_validate(next(draws) | uncapped)) for _ in range(3)]
    return [*drawn, case(64, 192, 6, 3, 8, 256), case(224, 384, 6, 6, 16, 128)]


def dinov2_cases() -> list[Case]:
    """Fine-tuning at 64 and at 256 tokens."""
    return [(side, dinov2.params().replace(augment="crop", flip=True)) for side in (112, 224)]


def our_variants(params: Params) -> list[Params]:
    """Each is set against the same peer. Fine-tuning often wins with half of its tokens removed."""
    halved = params.replace(drop_type="remove", drop_prob=0.5)
    return [params, halved] if params.backbone == dinov2.NAME else [params]


def image_count(side: int, params: Params) -> int:
    """As many pixels as CIFAR-10 has to train on, and 32 steps an epoch at least."""
    return max(45_000 * 32**2 // side**2, 32 * params.batch_size)


def peer(pipe: Connection, side: int, params: Params, mode: str) -> None:
    """Compiles, says so, and then trains for as many seconds as it is told, again and again."""
    torch.backends.cudnn.benchmark = True
    count = image_count(side, params)
    images = torch.randint(256, (count, side, side, 3), dtype=torch.uint8, device="cuda")
    labels = torch.randint(10, (count,), device="cuda")
    model = timm_peer.build(params, (side, side, 3), 10).cuda()
    optimiser = timm_peer.adamw(model, params)
    torch._dynamo.mark_static_address(images)  # or a CUDA graph would copy them at each step

    @torch.compile(mode=mode)
    def forward(rows: torch.Tensor) -> torch.Tensor:
        return timm_peer.loss_of(model, timm_peer.crop_and_flip(images, rows), labels[rows])

    def steps(number: int) -> int:
        for rows in torch.randint(count, (number, params.batch_size), device="cuda"):
            optimiser.zero_grad()
            forward(rows.clone()).backward()
            optimiser.step()
        return number * params.batch_size

    steps(8)
    torch.cuda.synchronize()
    pipe.send(None)
    while seconds := pipe.recv():
        done, start = 0, time.perf_counter()
        while time.perf_counter() - start < seconds:
            done += steps(4)
        torch.cuda.synchronize()
        pipe.send((done, start, time.perf_counter()))


@contextmanager
def peers(work: list[tuple[Case, str]]) -> Iterator[list[Connection]]:
    """A compiled process for each case and mode. All have left the GPU once this ends."""
    context, pipes, processes = multiprocessing.get_context("spawn"), [], []
    for one, mode in work:
        ours, theirs = context.Pipe()
        processes.append(context.Process(target=peer, args=(theirs, *one, mode), daemon=True))
        processes[-1].start()
        theirs.close()  # so that a peer's death ends our wait
        pipes.append(ours)
    for pipe in pipes:
        pipe.recv()
    yield pipes
    for pipe in pipes:
        pipe.send(0)
    for process in processes:
        process.join()


def peer_speed(pipes: list[Connection], seconds: float) -> float:
    for pipe in pipes:
        pipe.send(seconds)
    images, starts, ends = zip(*(pipe.recv() for pipe in pipes), strict=True)
    return sum(images) / (max(ends) - min(starts))


def our_speed(side: int, params: Params, seconds: float) -> tuple[int, float]:
    """On as many lanes as a search would choose."""
    engine = Engine(noise_images(side, image_count(side, params)), Backend.best(gpu=True))
    job = Job(params=params, epochs=10_000, task="classify", refit=True)
    cost = cost_of(params, (side, side, 3), Head(10))
    lanes = default_lanes(params, cost, asyncio.run(engine.memory_share(job)))
    return lanes, steady_speed(job, engine.data, engine.backend, lanes, seconds)


def compare(cases: list[Case], seconds: float) -> None:
    with peers([(one, mode) for one in cases for mode in MODES]):
        pass  # compiled side by side; later processes find the results in the cache
    rows, ratios = [], []
    for one in cases:
        theirs = []
        for mode in MODES:
            with peers([(one, mode)] * PROCESSES) as pipes:
                theirs += [peer_speed(pipes[:1], seconds), peer_speed(pipes, seconds)]
        side, params = one
        for variant in our_variants(params):
            lanes, ours = our_speed(side, variant, seconds)
            gc.collect()
            torch.cuda.empty_cache()
            ratios.append(ours / max(theirs))
            speeds = [f"{speed / 1000:.1f}" for speed in (*theirs, ours)]
            rows.append([describe(side, variant), *speeds, lanes, f"{ratios[-1]:.2f}"])
    columns = [f"{name} x {count}" for name in MODES.values() for count in (1, PROCESSES)]
    header = ["px: dim, depth, heads, patch, batch", *columns, "ours", "lanes", "ratio to the best"]
    print_table(header, rows)
    print(f"\nThousand images a second. Geometric mean of the ratios: {geometric_mean(ratios):.2f}")


def brief() -> None:
    """Ours alone, since compiling the peer takes minutes. On a CPU the cases only have to run."""
    has_gpu, rows = torch.cuda.is_available(), []
    for one in table_cases() if has_gpu else table_cases()[:1]:
        lanes, speed = our_speed(*one, seconds=0.5)
        rows.append([describe(*one), f"{speed / 1000:.1f}", lanes])
        gc.collect()
        torch.cuda.empty_cache()
    print_table(["px: dim, depth, heads, patch, batch", "thousand images a second", "lanes"], rows)


def describe(side: int, params: Params) -> str:
    shape = [params.dim, params.depth, params.heads, params.patch_size, params.batch_size]
    notes = [f"remove {params.drop_prob}"] if params.drop_type == "remove" else []
    notes += [f"dropout {params.dropout}"] if params.dropout else []
    return f"{side}: {', '.join(map(str, [*shape, *notes]))}"


if __name__ == "__main__":
    groups = {"table": table_cases, "others": other_cases, "dinov2": dinov2_cases}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--shapes", nargs="+", choices=groups, default=list(groups))
    parser.add_argument("--brief", action="store_true", help="The table's shapes, with no peer.")
    flags = parser.parse_args()
    if not (flags.brief or torch.cuda.is_available()):
        parser.error("this compares speeds on a GPU, and there is none")
    os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "32"  # as a GPU worker sets it
    if flags.brief:
        brief()
        parser.exit()
    torch.zeros(1, device="cuda")
    del os.environ["CUDA_DEVICE_MAX_CONNECTIONS"]  # a GPU lacks that many for each peer
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # the processes fill the cores already
    for name in flags.shapes:
        compare(groups[name](), flags.seconds)

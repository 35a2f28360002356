"""A trial in progress: it feeds its lane, keeps its history, and saves and resumes itself."""

import asyncio
import json
import math
import time
from contextlib import suppress
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor

from vit.files import write_whole
from vit.model_card import MODEL_FILE, ModelCard
from vit.tensor_files import MISSING_OR_DAMAGED, read_arrays, read_metadata
from vit.training.feed import StreamingFeed
from vit.training.job import CHECKPOINT_FILE, SCORES_FILE, Diverged, Metrics
from vit.training.lanes import Lane, Reading
from vit.training.trainer import Trainer

CHECKPOINT_SECONDS = 20.0
DIVERGED_LOSS = 10.0  # times the loss of a blind guess, roughly


class Run:
    def __init__(self, trainer: Trainer, lane: Lane, folder: Path | None) -> None:
        """Without a `folder`, nothing is saved."""
        self.trainer, self.lane, self.folder = trainer, lane, folder
        self.history: list[Metrics] = []
        self.step = 0  # queued so far; the trainer's clock catches up on the device
        self._drawn_epoch = 0
        self._last_burst: Reading | None = None
        if folder:
            self._resume(folder)
        self._saved_at = time.monotonic()
        self._began = self._saved_at - (self.history[-1]["seconds"] if self.history else 0)

    async def advance(self, epoch: int, seconds: float) -> None:
        """Train until `epoch` is finished, or for about `seconds`."""
        pause = time.monotonic() + seconds
        while len(self.history) < epoch:
            await self._queue_burst()
            if self.step % self.trainer.steps_an_epoch == 0:
                await self._end_epoch()
            if time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                await self.checkpoint()
            if time.monotonic() > pause:
                break

    async def checkpoint(self) -> None:
        if self.folder and self.step < self.trainer.steps:
            await self._save(self.folder / CHECKPOINT_FILE, self.trainer.state())
        self._saved_at = time.monotonic()

    async def _queue_burst(self) -> None:
        """Queue a few steps, then wait for the burst before them: the lane never runs dry."""
        trainer, token_drop = self.trainer, self.trainer.model.token_drop
        epoch = self.step // trainer.steps_an_epoch + 1
        if epoch != self._drawn_epoch:
            with self.lane.active():
                trainer.draw_epoch(epoch)
            self._drawn_epoch = epoch
            if isinstance(trainer.feed, StreamingFeed):
                trainer.feed.follow(
                    (await self.lane.read({"order": trainer.order}).arrived())["order"]
                )
        end = min(self.step + self.lane.burst, epoch * trainer.steps_an_epoch)
        if self.step < trainer.dropping_steps:
            end = min(end, trainer.dropping_steps)
        elif token_drop.active:
            token_drop.active = False
            self.lane.clear()
        if isinstance(trainer.feed, StreamingFeed):
            await trainer.feed.stage(range(self.step, end), self.lane.active)
        self.lane.run(trainer, end - self.step)
        self.step = end

        waiting = self._last_burst
        self._last_burst = self.lane.read({"loss_sum": trainer.loss_sum})
        if waiting:
            self._check(float((await waiting.arrived())["loss_sum"]) / trainer.steps_an_epoch)

    async def _end_epoch(self) -> None:
        trainer, last = self.trainer, self.step == self.trainer.steps
        with self.lane.active():
            pending = trainer.take_totals()
            if not trainer.job.refit:
                pending |= trainer.validate(last)
        arrived = await self.lane.read(pending).arrived()
        metrics = {name: round(float(value), 5) for name, value in arrived.items()}
        self._check(metrics["train_loss"])
        self._check(metrics.get("val_loss", metrics.get("val_mse", 0)))
        metrics["images"] = self.step * trainer.batch_size
        metrics["seconds"] = round(time.monotonic() - self._began, 3)
        self.history.append(metrics)
        if last and self.folder:
            await self._deliver(self.folder)

    async def _deliver(self, folder: Path) -> None:
        """The model is written last, so it vouches for the rest."""
        trainer, dataset = self.trainer, self.trainer.data.dataset
        if trainer.job.test:
            with self.lane.active():
                scores = trainer.test()
            await self._save(folder / SCORES_FILE, scores)
        card = ModelCard(
            params=trainer.job.params,
            shape=dataset.shape,
            classes=dataset.classes,
            mean=dataset.mean,
            std=dataset.std,
        )
        weights = trainer.optimiser.named_master()
        await self._save(folder / MODEL_FILE, weights, card=card.model_dump_json())

    def _check(self, loss: float) -> None:
        """A model whose weights are NaN still reports an ordinary accuracy, so watch the loss."""
        if not loss < DIVERGED_LOSS * (1 + math.log1p(len(self.trainer.data.dataset.classes))):
            raise Diverged(f"the loss reached {loss:.3g} by step {self.step}")

    async def _save(self, path: Path, tensors: dict[str, Tensor], **metadata: str) -> None:
        metadata["history"] = json.dumps(self.history)
        arrived = await self.lane.read(tensors).arrived()
        await asyncio.to_thread(lambda: write_whole(path, save(arrived, metadata)))

    def _resume(self, folder: Path) -> None:
        """Go on from the last good file. If there is none, the seed gives the same trial again."""
        with suppress(*MISSING_OR_DAMAGED):
            self.history, self.step = _history(folder / MODEL_FILE), self.trainer.steps
            return
        with suppress(*MISSING_OR_DAMAGED), self.lane.active():
            state = read_arrays(folder / CHECKPOINT_FILE)
            self.history, self.step = _history(folder / CHECKPOINT_FILE), state["clock"].item()
            self.trainer.restore({name: torch.from_numpy(each) for name, each in state.items()})


def _history(path: Path) -> list[Metrics]:
    return json.loads(read_metadata(path)["history"])

"""A trial in progress: it feeds its lane, keeps its history, and saves and resumes itself."""

import asyncio
import json
import time
from contextlib import suppress
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor

from vit.engine.lanes import HostCopy, Lane
from vit.engine.protocol import CHECKPOINT_FILE, SCORES_FILE, Diverged, read_history
from vit.files import write_whole
from vit.model_config import CONFIG_KEY, MODEL_FILE
from vit.tasks import load_spec
from vit.tasks.metric import rounded
from vit.tensor_files import MISSING_OR_DAMAGED, read_arrays
from vit.training.feed import StreamingFeed
from vit.training.job import Epoch
from vit.training.trainer import Trainer

CHECKPOINT_SECONDS = 20.0
DIVERGED_LOSS = 10.0  # times that of an untrained model


class Run:
    def __init__(self, trainer: Trainer, lane: Lane, folder: Path | None) -> None:
        """Without a `folder`, nothing is saved."""
        self.trainer, self.lane, self.folder = trainer, lane, folder
        self.history: list[Epoch] = []
        self.step = 0  # queued so far; the trainer catches up on the device
        self._drawn_epoch = 0
        self._last_burst: HostCopy | None = None
        if folder:
            self._resume(folder)
        self._saved_at = time.monotonic()
        self._began = self._saved_at - (self.history[-1].seconds if self.history else 0)

    @property
    def share(self) -> float:
        return self.step / self.trainer.steps

    async def advance(self, epoch: int, seconds: float) -> None:
        """Train until `epoch` is finished, or for about `seconds`."""
        pause = time.monotonic() + seconds
        while len(self.history) < epoch:
            steps = await self._prepare_burst()
            self.lane.run(self.trainer, steps)
            self.step += steps
            await self._await_burst_before()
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

    async def _prepare_burst(self) -> int:
        """Returns its number of steps. It ends with the epoch, and where dropping stops."""
        trainer, token_drop = self.trainer, self.trainer.model.token_drop
        epoch = self.step // trainer.steps_an_epoch + 1
        if epoch != self._drawn_epoch:
            with self.lane.active():
                trainer.draw_epoch(epoch)
            self._drawn_epoch = epoch
            if isinstance(trainer.feed, StreamingFeed):
                on_host = await self.lane.read({"order": trainer.order}).arrived()
                trainer.feed.follow(on_host["order"])
        end = min(self.step + self.lane.burst, epoch * trainer.steps_an_epoch)
        if self.step < trainer.dropping_steps:
            end = min(end, trainer.dropping_steps)
        elif token_drop.active:
            token_drop.active = False
            self.lane.clear()
        if isinstance(trainer.feed, StreamingFeed):
            await trainer.feed.stage(range(self.step, end), self.lane.active)
        return end - self.step

    async def _await_burst_before(self) -> None:
        """Not the one that was just queued: the lane never runs dry."""
        waiting = self._last_burst
        self._last_burst = self.lane.read({"loss_sum": self.trainer.loss_sum})
        if waiting:
            self._check(float((await waiting.arrived())["loss_sum"]) / self.trainer.steps_an_epoch)

    async def _end_epoch(self) -> None:
        trainer, is_last = self.trainer, self.step == self.trainer.steps
        with self.lane.active():
            pending = trainer.take_totals()
            if not trainer.job.refit:
                pending |= trainer.validate(is_last)
        arrived = await self.lane.read(pending).arrived()
        scores = {name: rounded(float(value)) for name, value in arrived.items()}
        self._check(scores["train_loss"])
        self._check(scores.get(load_spec(trainer.job.task).validation_loss, 0))
        seconds = round(time.monotonic() - self._began, 3)
        self.history.append(Epoch(scores, self.step * trainer.batch_size, seconds))
        if is_last and self.folder:
            await self._save_model(self.folder)

    async def _save_model(self, folder: Path) -> None:
        """The model is written last, so where it exists, the scores do too."""
        trainer = self.trainer
        if trainer.job.test:
            with self.lane.active():
                scores = trainer.score_test_images()
            await self._save(folder / SCORES_FILE, scores)
        with self.lane.active():
            weights = trainer.trained_weights()
        config = {CONFIG_KEY: trainer.config.model_dump_json()}
        await self._save(folder / MODEL_FILE, weights, **config)

    def _check(self, loss: float) -> None:
        """A model whose weights are NaN still reports an ordinary accuracy, so watch the loss."""
        trivial = self.trainer.task.trivial_loss(len(self.trainer.config.classes))
        if not loss < DIVERGED_LOSS * trivial:
            raise Diverged(f"the loss reached {loss:.3g} by step {self.step}")

    async def _save(self, path: Path, tensors: dict[str, Tensor], **metadata: str) -> None:
        metadata["history"] = json.dumps([epoch.as_row() for epoch in self.history])
        arrived = await self.lane.read(tensors).arrived()
        await asyncio.to_thread(lambda: write_whole(path, save(arrived, metadata)))

    def _resume(self, folder: Path) -> None:
        """Go on from the last good file. If there is none, the seed gives the same trial again."""
        with suppress(*MISSING_OR_DAMAGED):
            self.history, self.step = read_history(folder / MODEL_FILE), self.trainer.steps
            return
        with suppress(*MISSING_OR_DAMAGED), self.lane.active():
            state = read_arrays(folder / CHECKPOINT_FILE)
            self.history, self.step = read_history(folder / CHECKPOINT_FILE), state["step"].item()
            self.trainer.restore({name: torch.from_numpy(each) for name, each in state.items()})

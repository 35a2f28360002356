"""One trial's state and arithmetic. No method waits for the device, so a step can be a graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vit.cost import cost_of
from vit.model import ViT
from vit.pixels import as_pixels
from vit.training.augment import COLUMNS, Augment
from vit.training.device import Backend
from vit.training.feed import DeviceData, Feed, StreamingFeed
from vit.training.job import Job
from vit.training.optimiser import Optimiser, learning_rates
from vit.training.tasks import task_for
from vit.transfer import start_from


class Trainer:
    def __init__(
        self, job: Job, data: DeviceData, backend: Backend, init: Path | None = None
    ) -> None:
        self.job, self.data, params, dataset = job, data, job.params, data.dataset
        self.cost = cost_of(params, dataset.shape, len(dataset.classes))
        self.rows = torch.cat([data.train, data.val]) if job.refit else data.train
        size = min(job.epoch_size or len(self.rows), len(self.rows))
        self.batch_size = min(params.batch_size, size)
        self.steps_an_epoch = size // self.batch_size
        self.steps = job.epochs * self.steps_an_epoch
        self.dropping_steps = round(params.drop_until * self.steps)

        self.task, self.generator = task_for(job, data), self._generator(0)
        self.feed = Feed(data) if data.images is not None else StreamingFeed(data, self.batch_size)
        with backend.device:
            self.model = ViT(
                params, dataset.shape, len(dataset.classes), self.generator, backend.ops
            )
            if init:
                start_from(init, self.model, dataset.classes, data.normalise)
            self.optimiser = Optimiser(self.model, backend.dtype)
            self.augment = Augment(params, data)
            self.rates = learning_rates(params, self.steps)
            self.clock = torch.zeros(1, dtype=torch.int64)  # steps taken
            self.loss_sum = torch.zeros(())  # in this epoch
            self.order = torch.empty(self.steps_an_epoch, self.batch_size, dtype=torch.int64)
            self.drawn = torch.empty(*self.order.shape, sum(COLUMNS.values()))

    def draw_epoch(self, epoch: int) -> None:
        """Fix the order and augmentation of `epoch` (from 1). They depend on the seed alone."""
        generator, count = self._generator(epoch), self.order.numel()
        shuffle = torch.randperm(len(self.rows), generator=generator, device=generator.device)
        self.order.view(-1).copy_(self.rows[shuffle[:count]])
        self.drawn.view(count, -1).copy_(self.augment.draw(count, generator))

    def step(self) -> None:
        batch = self.clock % self.steps_an_epoch
        rows, drawn = self.order.index_select(0, batch)[0], self.drawn.index_select(0, batch)[0]
        images, labels = as_pixels(self.feed.images(rows, self.clock)), self.data.labels[rows]
        images, targets = self.augment(images, labels, drawn, self.generator)
        loss = self.task.loss(self.model, images, targets, self.generator)
        grads = torch.autograd.grad(loss, self.optimiser.parameters, materialize_grads=True)
        rate = self.rates.index_select(0, self.clock)
        self.clock += 1
        self.optimiser.step(grads, rate, self.clock)
        self.loss_sum += loss.detach()

    def take_totals(self) -> dict[str, Tensor]:
        """The epoch's mean loss and the share of tokens that it dropped. Both start again."""
        dropped = self.model.token_drop.dropped
        totals = {
            "train_loss": self.loss_sum / self.steps_an_epoch,
            "drop_rate": dropped / (self.order.numel() * self.cost.tokens),
        }
        self.loss_sum.zero_()
        dropped.zero_()
        return totals

    def validate(self, last: bool) -> dict[str, Tensor]:
        """The last epoch gets every measure, and the others what the objective needs."""
        with self._evaluating():
            return self.task.validate(self.model, thorough=last)

    def test(self) -> dict[str, Tensor]:
        """Scores for each test image."""
        with self._evaluating():
            return self.task.test(self.model)

    def state(self) -> dict[str, Tensor]:
        """All that steps change. The tensors are live, not copies."""
        return {
            "master": self.optimiser.master,
            "moments": self.optimiser.moments,
            "clock": self.clock,
            "loss_sum": self.loss_sum,
            "dropped": self.model.token_drop.dropped,
            "generator": self.generator.get_state(),
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state[name])
        self.generator.set_state(state["generator"])
        self.optimiser.weights.copy_(self.optimiser.master)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        self.model.eval()
        with torch.no_grad():
            yield
        self.model.train()

    def _generator(self, stream: int) -> torch.Generator:
        seed = np.random.SeedSequence([self.job.seed, stream]).generate_state(1)[0]
        return torch.Generator(self.data.device).manual_seed(int(seed))

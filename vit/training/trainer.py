"""One trial's state and arithmetic. No method waits for the device, so a step can be a graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vit.backbone.weights import Weights, fold, load_into, read_weights, starting_weights
from vit.cpu import LARGE_MODEL_BATCH, SMALL_MODEL_BATCH
from vit.device_data import DeviceData, Split
from vit.model import ViT
from vit.preprocess import Normalise, as_pixels
from vit.tasks import load_task
from vit.tasks.held_out import HeldOut
from vit.tasks.task import Wanted
from vit.training.augment import COLUMNS, Augment
from vit.training.backend import Backend
from vit.training.feed import Feed, StreamingFeed
from vit.training.job import HEADS_FILE, Job
from vit.training.optimiser import Optimiser, learning_rates

SHUFFLES = 2**32  # the random streams from this one on order whole passes over the data


class Trainer:
    def __init__(
        self, job: Job, data: DeviceData, backend: Backend, home: Path | None = None
    ) -> None:
        """`home` is the folder in which the job's backbone and probe lie, if it names any."""
        self.job, self.data, params = job, data, job.params
        rows = job.training_rows(data.dataset)
        self.rows = data.upload(rows)
        size = min(job.epoch_size or len(self.rows), len(self.rows))
        self.batch_size = min(params.batch_size, size)
        self.steps_an_epoch = size // self.batch_size
        self.steps = job.epochs * self.steps_an_epoch
        self.dropping_steps = round(params.drop_until * self.steps)

        self.task, self.config = load_task(job.task), job.config_for(data.dataset)
        self.targets = self.task.targets(data.labels, self.config.calibration)
        self.image_weights = self._image_weights(rows)
        self.generator, shape = self._generator(0), self.config.shape
        self.feed = Feed(data) if data.images is not None else StreamingFeed(data, self.batch_size)
        with backend.device:
            self.model = ViT(params, shape, self.config.head, self.generator, backend.ops)
        self._kept_apart: Weights = {}
        if job.backbone:
            assert home
            weights = starting_weights(home / job.backbone.file, self.config)
            if job.probe:
                weights |= read_weights(home / job.probe / HEADS_FILE, f"{params.depth}/start/")
            self._kept_apart = load_into(self.model, weights, backend.dtype)
        self.normalise = Normalise(self.config.normalisation).to(backend.device)
        with backend.device:
            self.optimiser = Optimiser(self.model, backend.dtype)
            self.augment = Augment(params, shape, self.normalise)
            self.rates = learning_rates(params, self.steps)
            self.steps_taken = torch.zeros(1, dtype=torch.int64)
            self.loss_sum = torch.zeros(())  # in this epoch
            self.order = torch.empty(self.steps_an_epoch, self.batch_size, dtype=torch.int64)
            self.drawn = torch.empty(*self.order.shape, sum(COLUMNS.values()))

    def draw_epoch(self, epoch: int) -> None:
        """Fix the order and augmentation of `epoch` (from 1). They depend on the seed alone."""
        generator, count = self._generator(epoch), self.order.numel()
        if self.job.probe:  # a few short epochs must not leave images out, or meet them twice
            passes, start = divmod((epoch - 1) * count, len(self.rows))
            shuffles = [self._shuffle(self._generator(SHUFFLES + passes + n)) for n in (0, 1)]
            shuffle = torch.cat(shuffles)[start:]
        else:
            shuffle = self._shuffle(generator)
        self.order.view(-1).copy_(self.rows[shuffle[:count]])
        self.drawn.view(count, -1).copy_(self.augment.draw(count, generator))

    def step(self) -> None:
        index = self.steps_taken % self.steps_an_epoch
        rows, drawn = self.order.index_select(0, index)[0], self.drawn.index_select(0, index)[0]
        images = as_pixels(self.feed.images(rows, self.steps_taken))
        batch = self.augment(images, self.targets[rows], drawn, self.generator)
        if self.image_weights is not None:
            batch = batch._replace(weights=self.image_weights[rows])
        loss = self.task.loss(self.model, batch, self.generator)
        grads = torch.autograd.grad(loss, self.optimiser.parameters, materialize_grads=True)
        rate = self.rates.index_select(0, self.steps_taken)
        self.steps_taken += 1
        self.optimiser.step(grads, rate, self.steps_taken)
        self.loss_sum += loss.detach()

    def take_totals(self) -> dict[str, Tensor]:
        """The epoch's mean loss and the share of tokens that it dropped. Both start again."""
        dropped = self.model.token_drop.dropped
        totals = {
            "train_loss": self.loss_sum / self.steps_an_epoch,
            "drop_rate": dropped / (self.order.numel() * self.model.token_drop.patches),
        }
        self.loss_sum.zero_()
        dropped.zero_()
        return totals

    def validate(self, last_epoch: bool) -> dict[str, Tensor]:
        """The last epoch gets every measure, and the others what the objective needs."""
        with self._evaluating():
            wanted = Wanted(self.job.metric.name, last_epoch, stress=last_epoch and self.job.stress)
            return self.task.validate(self.model, self.held_out("val"), wanted)

    def score_test_images(self) -> dict[str, Tensor]:
        with self._evaluating():
            return self.task.score_images(self.model, self.held_out("test"))

    def held_out(self, split: Split) -> HeldOut:
        rows = self.data.rows(split, self.job.eval_size, self.job.sampling)
        # With no activations to keep, four batches need about the memory of one in training.
        batch_size = 4 * self.job.params.batch_size
        if not rows.on_device.is_cuda:
            batch_size = LARGE_MODEL_BATCH if self.job.probe else SMALL_MODEL_BATCH
        return HeldOut(self.data, rows, self.normalise, batch_size, self.config.calibration)

    def trained_weights(self) -> Weights:
        """In float32, as a plain ViT's."""
        return fold(self.optimiser.named_master() | self._kept_apart)

    def state(self) -> dict[str, Tensor]:
        """All that steps change. The tensors are live, not copies."""
        return {
            "master": self.optimiser.master,
            "moments": self.optimiser.moments,
            "step": self.steps_taken,
            "loss_sum": self.loss_sum,
            "dropped": self.model.token_drop.dropped,
            "generator": self.generator.get_state(),
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        own = self.state()
        # Another kind of device has another generator. Then ours goes on from its seed.
        if own.pop("generator").shape == state["generator"].shape:
            self.generator.set_state(state["generator"])
        for name, tensor in own.items():
            tensor.copy_(state[name])
        self.optimiser.weights.copy_(self.optimiser.master)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        self.model.eval()
        with torch.no_grad():
            yield
        self.model.train()

    def _image_weights(self, rows: np.ndarray) -> Tensor | None:
        """By row of the data set."""
        labels = self.data.dataset.labels
        if (weights := self.job.image_weights(labels[rows])) is None:
            return None
        by_row = np.zeros(len(labels), np.float32)
        by_row[rows] = weights
        return self.data.upload(by_row)

    def _shuffle(self, generator: torch.Generator) -> Tensor:
        return torch.randperm(len(self.rows), generator=generator, device=generator.device)

    def _generator(self, stream: int) -> torch.Generator:
        seed = np.random.SeedSequence([self.job.seed, stream]).generate_state(1)[0]
        return torch.Generator(self.data.device).manual_seed(int(seed))

"""One trial's state and arithmetic. No method waits for the device, so a step can be a graph."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vit.cost import cost_of
from vit.model import ViT
from vit.training.augment import COLUMNS, Augment
from vit.training.device import Backend, DeviceData
from vit.training.job import Job
from vit.training.optimiser import Optimiser, learning_rates

FEWEST_VAL_IMAGES = 500  # when short epochs shorten validation too


class Trainer:
    def __init__(self, job: Job, data: DeviceData, backend: Backend) -> None:
        self.job, self.data, params, dataset = job, data, job.params, data.dataset
        self.cost = cost_of(params, dataset.shape, len(dataset.classes))
        self.rows = torch.cat([data.train, data.val]) if job.refit else data.train
        size = min(job.epoch_size or len(self.rows), len(self.rows))
        self.batch_size = min(params.batch_size, size)
        self.steps_an_epoch = size // self.batch_size
        self.steps = job.epochs * self.steps_an_epoch
        self.dropping_steps = round(params.drop_until * self.steps)

        self.generator = self._generator(0)
        with backend.device:
            self.model = ViT(
                params, dataset.shape, len(dataset.classes), self.generator, backend.ops
            )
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
        images, targets = self.augment(rows, drawn, self.generator)
        smoothing = self.job.params.label_smoothing
        loss = F.cross_entropy(self.model(images).float(), targets, label_smoothing=smoothing)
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

    @torch.no_grad()
    def validate(self, mirror: bool = False) -> tuple[Tensor, Tensor]:
        """Accuracy and loss on the validation images, or on their mirror images."""
        rows = self.data.val
        if self.job.epoch_size:
            rows = rows[:: max(len(rows) // max(self.job.epoch_size, FEWEST_VAL_IMAGES), 1)]
        self.model.eval()
        # With no activations to keep, four batches need less memory than one in training.
        batches = map(self.data.pixels, rows.split(4 * self.batch_size))
        logits = torch.cat(
            [self.model(self.data.normalise(each.flip(3) if mirror else each)) for each in batches]
        ).float()
        self.model.train()
        labels = self.data.labels[rows]
        return (logits.argmax(1) == labels).double().mean(), F.cross_entropy(logits, labels)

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

    def _generator(self, stream: int) -> torch.Generator:
        seed = np.random.SeedSequence([self.job.seed, stream]).generate_state(1)[0]
        return torch.Generator(self.data.images.device).manual_seed(int(seed))

"""Training without the engine, for experiments that look at single steps or choose a start."""

from collections.abc import Iterator

from vit.training.trainer import Trainer


def train_epochs(trainer: Trainer) -> Iterator[list[float]]:
    """Yields the loss of each step, after each epoch."""
    for epoch in range(1, trainer.job.epochs + 1):
        trainer.draw_epoch(epoch)
        losses = []
        for _ in range(trainer.steps_an_epoch):
            trainer.step()
            losses.append(float(trainer.loss_sum))
            trainer.loss_sum.zero_()
        yield losses

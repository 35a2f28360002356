"""How long a search's trials train, and where their rungs lie."""

import math
from dataclasses import dataclass

from pipeline.options import Options
from pipeline.planning.limits import Limits
from pipeline.record.plan import DataFacts
from vit.errors import InputError
from vit.tasks import load_spec

SCORING = 1 / 3  # what scoring an image usually costs, beside training on it
REDUCTION = 3  # the best third passes a rung
SURVIVAL = 0.5  # the share of all trials' epochs that is run, in a short search
FEWEST_EPOCHS, FEWEST_TRIALS, FEWEST_SCORED = 3, 12, 300  # to aim for under --time
FEWEST_STEPS = 30  # shorter trials rank by luck alone, so there are fewer trials instead


@dataclass(frozen=True)
class Schedule:
    epochs: int
    epoch_size: int | None = None  # images drawn for an epoch, if time is too short for all
    eval_size: int | None = None  # likewise, of a split that is scored


def rungs_for(epochs: int) -> tuple[int, ...]:
    """At a ninth and a third of the schedule. An earlier rung stops too many slow starters."""
    rungs = {max(round(epochs / REDUCTION**power), 1) for power in (1, 2)}
    return tuple(sorted(rungs - {epochs}))


def require_room(options: Options, data: DataFacts, affordable: float) -> None:
    """`affordable` is how many images one device can train on in all of the time."""
    if options.epochs and options.final_epochs == 0 and options.epochs * data.train > affordable:
        raise InputError(
            f"--time allows about {affordable / data.train:.3g} epochs here, but a trial must "
            f"finish --epochs {options.epochs} to give a model. Lower --epochs, or leave it out."
        )


def images_a_trial(options: Options, affordable: float, devices: int, share: float) -> float:
    """That a whole trial may cost, so that enough trials and the confirm stage fit in `share`."""
    survival = 1 if options.no_pruning else SURVIVAL
    trials = max(survival * (options.trials or FEWEST_TRIALS), devices)
    confirming = max(2 * options.confirm, devices) if options.confirm else 0
    return Limits.of(options).choosing_share(share) * affordable * devices / (trials + confirming)


def fit_schedule(
    options: Options, data: DataFacts, most_epochs: int, batch_size: int, images: float
) -> Schedule:
    """The longest that costs no more than training on that many `images`."""
    if images == math.inf:
        return Schedule(most_epochs)
    sample = max(int(images / 20), FEWEST_SCORED)  # scoring it takes about a fifth of them
    for scored in (None, sample):
        for epochs in range(most_epochs, FEWEST_EPOCHS - 1, -1):
            if epochs * data.train + _scoring_cost(options, data, epochs, scored) <= images:
                return Schedule(epochs, None, scored)
    trained = max(images - _scoring_cost(options, data, FEWEST_EPOCHS, sample), images / 2)
    size = int(max(trained, FEWEST_STEPS * batch_size) / FEWEST_EPOCHS)
    return Schedule(FEWEST_EPOCHS, size if size < data.train else None, sample)


def _scoring_cost(options: Options, data: DataFacts, epochs: int, most: int | None) -> float:
    """Of an average trial, in training images, if `most` images of a split are scored."""
    task = load_spec(data.task)
    metric = task.objectives[data.objective(options.objective)].metric
    passes = task.validation_passes(metric.name, epochs)
    val, test = (min(size, most or size) for size in (data.val, data.test))
    # About half of the trials are the confirm stage's, which score the test images twice.
    return SCORING * (passes * val + (test if options.confirm else 0))

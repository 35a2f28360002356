"""How long a search's trials train."""

from dataclasses import dataclass

from pipeline.options import Options
from pipeline.stages.budget import SCORING, choosing_share
from vit.data import Dataset
from vit.errors import InputError
from vit.stress_sets import STRESS_SETS
from vit.training.defaults import suited_epochs

SURVIVAL = 0.5  # the share of all trials' epochs that is run, in a short search
FEWEST_EPOCHS, FEWEST_TRIALS, FEWEST_SCORED = 3, 12, 300  # to aim for under --time
FEWEST_STEPS = 30  # shorter trials rank by luck alone, so there are fewer trials instead


@dataclass(frozen=True)
class Pace:
    """What --time buys."""

    images: float  # that one device can train the baseline on, in all the time that is left
    devices: int


@dataclass(frozen=True)
class Schedule:
    epochs: int
    epoch_size: int | None = None  # images drawn for an epoch, if time is too short for all
    eval_size: int | None = None  # likewise, of a split that is scored


def choose_schedule(
    options: Options, data: Dataset, batch_size: int, gpu: bool, pace: Pace | None
) -> Schedule:
    train = len(data.train)
    usual = options.epochs or suited_epochs(max(train // batch_size, 1), gpu)
    if pace and options.epochs and options.final_epochs == 0 and usual * train > pace.images:
        raise InputError(
            f"--time allows about {pace.images / train:.3g} epochs here, but a trial must finish "
            f"--epochs {usual} to give a model. Lower --epochs, or leave it out."
        )
    if options.epochs or not pace:
        return Schedule(usual)

    budget = _images_a_trial(options, pace)
    sample = max(int(budget / 20), FEWEST_SCORED)  # scoring it takes about a fifth of the budget
    for scored in (None, sample):
        for epochs in range(usual, FEWEST_EPOCHS - 1, -1):
            if epochs * train + _scoring_cost(options, data, epochs, scored) <= budget:
                return Schedule(epochs, None, scored)
    trained = max(budget - _scoring_cost(options, data, FEWEST_EPOCHS, sample), budget / 2)
    size = int(max(trained, FEWEST_STEPS * batch_size) / FEWEST_EPOCHS)
    return Schedule(FEWEST_EPOCHS, size if size < train else None, sample)


def _images_a_trial(options: Options, pace: Pace) -> float:
    """That a whole trial may cost, so that enough trials and the confirm stage fit."""
    survival = 1 if options.no_pruning else SURVIVAL
    trials = max(survival * (options.trials or FEWEST_TRIALS), pace.devices)
    confirming = max(2 * options.confirm, pace.devices) if options.confirm else 0
    return choosing_share(options) * pace.images * pace.devices / (trials + confirming)


def _scoring_cost(options: Options, data: Dataset, epochs: int, most: int | None) -> float:
    """Of an average trial, in training images, if a split's first `most` images are scored."""
    passes = epochs
    if options.task == "classify":  # the last epoch is also scored stressed, and mirrored
        passes += len(STRESS_SETS) * (epochs if options.objective == "robust" else 1) + 1
    # About half of the trials are the confirm stage's, which score the test images twice.
    tested = len(data.test[:most]) if options.confirm else 0
    return SCORING * (passes * len(data.val[:most]) + tested)

"""How --time is shared out among the stages."""

import math

from pipeline.options import Options
from pipeline.record.trial import Trial

CHOOSING_SHARE = 0.3  # for search and confirm; the final model gains more from the rest
MOST_FINAL_EPOCHS = 1_000  # more add nothing, so the search gets the time instead
SCORING = 1 / 3  # what scoring an image costs, beside training on it
STAGE_SECONDS = 2.5  # to start a stage's processes
CLOSING_SECONDS = 2.0  # to write the results and shut down


def choosing_share(options: Options) -> float:
    return 0.95 if options.final_epochs == 0 else CHOOSING_SHARE


def later_overhead(options: Options) -> float:
    """Seconds after the search stage in which nothing trains."""
    return (bool(options.confirm) + (options.final_epochs != 0)) * STAGE_SECONDS + CLOSING_SECONDS


def training_seconds(options: Options, seconds: float) -> float:
    """What is shared out, of `seconds` for all the stages. Too few still give a model."""
    return max(seconds - STAGE_SECONDS - later_overhead(options), seconds / 4, 1)


def most_final_epochs(options: Options) -> int:
    return MOST_FINAL_EPOCHS if options.final_epochs is None else options.final_epochs


def seconds_for(trial: Trial, images: float) -> float:
    """To train on `images`, at the pace that `trial` had."""
    return images * trial.metrics["seconds"] / trial.metrics["images"]


def confirm_seconds(leader: Trial, seeds: int, capacity: int, lanes: int) -> float:
    """The leader was timed on a busy device. Lanes that stay empty speed up the others."""
    if not seeds:
        return 0.0
    rounds = math.ceil(2 * seeds / (capacity // lanes or 1)) / lanes
    return rounds * leader.metrics["seconds"] / leader.share

"""How --time is shared out among the stages."""

import math

from pipeline.options import Options
from pipeline.record.trial import Trial

CHOOSING_SHARE = 0.3  # for search and confirm; the final model gains more from the rest
MOST_FINAL_EPOCHS = 1_000  # more add nothing, so the search gets the time instead
SCORING = 1 / 3  # what scoring an image costs, beside training on it
STAGE_SECONDS = 3.0  # to start a stage's processes
CLOSING_SECONDS = 4.0  # to score the model, write the results and shut down


def choosing_share(options: Options) -> float:
    return 0.95 if options.final_epochs == 0 else CHOOSING_SHARE


def overhead(options: Options) -> float:
    stages = 1 + bool(options.confirm) + (options.final_epochs != 0)
    return stages * STAGE_SECONDS + CLOSING_SECONDS


def most_final_epochs(options: Options) -> int:
    return MOST_FINAL_EPOCHS if options.final_epochs is None else options.final_epochs


def confirm_seconds(leader: Trial, seeds: int, capacity: int, lanes: int) -> float:
    """The leader was timed on a busy device. Lanes that stay empty speed up the others."""
    if not seeds:
        return 0.0
    rounds = math.ceil(2 * seeds / (capacity // lanes or 1)) / lanes
    return STAGE_SECONDS + rounds * leader.metrics["seconds"] / leader.share

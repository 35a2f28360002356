"""Derives a search's plan from its data, its device and its time."""

from dataclasses import dataclass

from pipeline.options import Options
from pipeline.record.plan import DataFacts, Plan
from search_spaces.dimensions import Choice
from search_spaces.fitting import fit_space
from search_spaces.schema import Request
from vit.data import Dataset
from vit.training.defaults import suited_regularisation, suited_size

REDUCTION = 3  # ASHA lets the best third pass a rung
SURVIVAL = 0.5  # the share of all trials' epochs that is run, in a short search
SEARCH_SHARE = 0.25  # of --time; the final model gains more from the rest than the search would
FEWEST_EPOCHS, FEWEST_TRIALS = 3, 12  # to aim for under --time
FINE_EPOCHS = 1_600  # of the baseline; with less time, 256 tokens would starve the final model
CLOSING_SECONDS = 4.0  # to score the model, write the results and shut down


@dataclass(frozen=True)
class Pace:
    """What --time buys."""

    images: float  # that one device can train the baseline on, in all the time that is left
    devices: int


def rungs_for(epochs: int) -> tuple[int, ...]:
    """At a ninth and a third of the schedule. An earlier rung stops too many slow starters."""
    rungs = {max(round(epochs / REDUCTION**power), 1) for power in (1, 2)}
    return tuple(sorted(rungs - {epochs}))


def most_final_epochs(wanted: int | None) -> int:
    """Under --time. More than 1,000 add nothing, so the search gets the time instead."""
    return 1_000 if wanted is None else wanted


def make_plan(
    options: Options, data: Dataset, request: Request, gpu: bool, pace: Pace | None = None
) -> Plan:
    images, (height, width, _) = len(data.train), data.shape
    # Images that there is no time to see several times do not call for a larger model.
    useful = min(images, round(pace.images / 10)) if pace else images
    defaults = suited_size(useful, height * width, gpu)
    steps_an_epoch = max(images // defaults["batch_size"], 1)
    if gpu:
        usual = min(max(round(1_000 / steps_an_epoch), 27), 90)
    else:
        usual = min(max(round(300 / steps_an_epoch), 6), 27)

    epochs, epoch_size = options.epochs or usual, None
    if pace:
        share = 0.9 if options.final_epochs == 0 else SEARCH_SHARE
        trials = max(options.trials or FEWEST_TRIALS, pace.devices / SURVIVAL)
        each = share * pace.images * pace.devices / (SURVIVAL * trials)  # images of a whole trial
        epochs = options.epochs or min(max(int(each / images), FEWEST_EPOCHS), usual)
        if not options.epochs and each < epochs * images:
            epoch_size = max(int(each / epochs), defaults["batch_size"])
    defaults |= suited_regularisation(epochs, epochs * steps_an_epoch)
    defaults["flip"] = bool(data.mirror_safe)

    searched = dict(request)
    if data.mirror_safe is None and any(map(_varies, request.values())):
        # Nobody has told us which changes keep the labels of a user's own images.
        searched.setdefault("augment", Choice(values=("vary", "none")))
    fine = gpu and (not pace or pace.images >= FINE_EPOCHS * images)
    return Plan(
        data=DataFacts.of(data),
        request=request,
        space=fit_space(searched, data.shape, defaults, fine),
        seed=options.seed,
        trials=24 if gpu else 16,
        epochs=epochs,
        epoch_size=epoch_size,
        rungs=rungs_for(epochs),
    )


def _varies(entry: object) -> bool:
    return not isinstance(entry, Choice) or entry.varies

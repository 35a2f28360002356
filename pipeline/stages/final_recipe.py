"""What a longer schedule changes in the winner's recipe."""

from pipeline.record.plan import Plan
from pipeline.record.trial import Trial
from vit.params import Params
from vit.training.defaults import suited_regularisation

MIRROR_RETAINS = 0.97  # of the accuracy above chance, if mirroring keeps labels
CLASS_RETAINS = 0.6  # of each class's hits: few images, so a looser bound
AUGMENT_PASSES = 30  # over the data; a shorter schedule keeps the winner's choice
AUGMENT_HARM = 1.5  # times the winner's errors; less than this is only slower learning


def final_params(plan: Plan, winner: Trial, searched: list[Trial], passes: float) -> Params:
    """Nothing that the user's space names is touched."""
    params, data = winner.params, plan.data
    if not data.classes:
        return params
    steps = round(passes * (data.train + data.val) / params.batch_size)
    changes = suited_regularisation(passes, steps)
    may_overfit = passes >= AUGMENT_PASSES and "augment" not in plan.request
    if may_overfit and _augmenting_is_harmless(winner, searched):
        params = params.model_copy(update={"augment": "vary"})
    if params.augment == "none":
        changes |= {"erase": 0.0, "mix": 0.0}
    elif data.mirror_safe is None:
        changes["flip"] = _mirroring_is_harmless(winner, data.majority)
    return params.model_copy(update={k: v for k, v in changes.items() if k not in plan.request})


def _augmenting_is_harmless(winner: Trial, searched: list[Trial]) -> bool:
    """A short schedule may do best without augmentation, but a long one needs it."""
    return any(
        trial.params.augment == "vary"
        and trial.share >= winner.share
        and all(
            1 - trial.metrics.get(name, 0) <= AUGMENT_HARM * (1 - winner.metrics.get(name, 0))
            for name in ("val_acc", "bal_acc")
        )
        for trial in searched
    )


def _mirroring_is_harmless(winner: Trial, chance: float) -> bool:
    """The winner never saw a mirrored image. If it reads them as well, they keep their labels."""
    learned = winner.metrics["val_acc"] - chance
    retained = winner.metrics.get("mirror_acc", 0) - chance
    spares_every_class = winner.metrics.get("mirror_min", 0) >= CLASS_RETAINS
    return (
        learned > (1 - chance) / 3 and retained >= MIRROR_RETAINS * learned and spares_every_class
    )

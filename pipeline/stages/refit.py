"""`train --init` from a final model, which has seen the validation images.

They would flatter whatever starts from it. So they train it too, and only the test split reports.
"""

from pipeline.record.trial import Trial
from pipeline.stages.final import examined, trained
from pipeline.stages.session import Session
from vit.model_card import ModelCard, has_validation_score


def must_refit(session: Session) -> bool:
    """Images may have been moved or resized since, so equal classes count as the same data."""
    init = session.folder.init
    if not init.exists() or session.journal.trials("search"):
        return False
    return ModelCard.read(init).classes == session.data.classes and not has_validation_score(init)


def refit(session: Session) -> Trial:
    """Returns the one trial, scored on the test split."""
    session.display.say(
        "The --init model has seen the validation images. They join the training images, "
        "and only the test split is scored."
    )
    journal, job = session.journal, session.plan.baseline.model_copy(update={"refit": True})
    earlier = [trial for trial in journal.trials("final") if trial.outcome != "failed"]
    model = earlier[-1] if earlier else journal.begin("final", job)
    mend = "Change its settings, and give another --out."
    return examined(session, trained(session, model, mend))

"""`train --init` from a final model, which may have seen the validation images.

They would flatter whatever starts from it. So they train it too, and only the test split reports.
"""

from pipeline.record.trial import Trial
from pipeline.stages.final import score_on_test, train_to_end
from pipeline.stages.session import Session
from vit.model_card import ModelCard, has_validation_score


def spoils_validation(session: Session) -> bool:
    """Images may have been moved or resized since, so equal classes count as the same data."""
    init = session.folder.init
    if not init.exists() or session.journal.trials("search"):
        return False
    return ModelCard.read(init).classes == session.data.classes and not has_validation_score(init)


def train_unvalidated(session: Session) -> Trial:
    """Returns the one trial, scored on the test split."""
    session.display.say(
        "The --init model has these classes, and may have trained on the validation images. "
        "So they join the training images, and only the test split is scored."
    )
    journal, job = session.journal, session.plan.baseline.model_copy(update={"refit": True})
    earlier = [trial for trial in journal.trials("final") if trial.outcome != "failed"]
    model = earlier[-1] if earlier else journal.begin("final", job)
    advice = "Change its settings, and give another --out."
    return score_on_test(session, train_to_end(session, model, advice))

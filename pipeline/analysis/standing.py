"""How good the result is: its test score, the interval, the baseline, and what to beware of."""

from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.analysis.intervals import CONFIDENCE, Sample
from pipeline.record.folder import Folder
from pipeline.record.plan import Plan
from pipeline.record.summary import Doubt, Estimate, Standing
from pipeline.record.trial import Trial, ranked
from pipeline.wording import counted, printable
from vit.data import Dataset
from vit.data.dataset import Indices
from vit.data.source import some
from vit.tasks.by_class import ClassScores
from vit.tasks.metric import Metric
from vit.tasks.spec import Arrays
from vit.tensor_files import read_arrays_if_whole
from vit.training.job import DOUBTS, HEADS_FILE

ADD_IMAGES = "There are too few unrelated test images to tell: add some."
RETRAIN = "Do not rely on it: check the labels, add images, or search for longer."
FEWEST_GROUPS = 10  # among the test images, for a failure to be the model's


def sample_of(plan: Plan, data: Dataset, rows: Indices) -> Sample:
    return Sample(data.groups[rows], plan.task.image_weights(data.labels[rows], plan.objective))


def standing_of(
    plan: Plan, data: Dataset, evaluation: Arrays, leaks: np.ndarray, advice: str | None = None
) -> Standing | None:
    """`leaks` marks the test images that are related to one that the model has learned from.

    `advice` replaces the usual one, for a model that does not beat the baseline.
    """
    task, metric, everything = plan.task, plan.aim.test_metric, np.arange(len(data.test))
    if not (
        paired := evaluation and task.test_scores(evaluation, data, plan.objective, everything)
    ):
        return None
    sample, baseline = sample_of(plan, data, data.test), float(paired.baseline.mean())
    whole, gains = _estimate(paired.model, sample, metric), paired.model - paired.baseline
    is_clear_in_pairs = metric.signed(gains.mean()) > sample.margin(gains, metric.is_share)
    worst = min(map(metric.signed, (whole.low, whole.high)))
    beats_baseline = is_clear_in_pairs or worst > metric.signed(baseline)
    sentence = (
        f"{metric.title[0].upper()}{metric.title[1:]}: {_in_words(whole, metric)}, where "
        f"{plan.aim.baseline} scores {metric.format(baseline)}."
    )

    unrelated = None
    if leaks.all():
        sentence += " Every test image is related to one that it learned from, which inflates that."
    elif leaks.any():
        others = task.test_scores(evaluation, data, plan.objective, everything[~leaks])
        assert others
        unrelated = _estimate(others.model, sample_of(plan, data, data.test[~leaks]), metric)
        sentence += (
            f" Without the {counted(leaks.sum(), 'test image')} whose copies or group it learned "
            f"from: {_in_words(unrelated, metric)}."
        )
    advice = advice or (ADD_IMAGES if sample.size < FEWEST_GROUPS else RETRAIN)
    warning = f"This model does not clearly beat {plan.aim.baseline}. {advice}"
    return Standing(
        **dict(whole),
        metric=metric.name,
        baseline=baseline,
        beats_baseline=beats_baseline,
        unrelated=unrelated,
        sentences=[sentence] if beats_baseline else [warning, sentence],
    )


def notes_on(plan: Plan, trials: list[Trial], classes: Sequence[ClassScores]) -> Iterator[str]:
    if plan.test_size:
        yield (
            f"To save time, the test score is from a sample of {plan.test_size:,} of the "
            f"{plan.data.test:,} test images. To score all, give them to the command evaluate."
        )
    if unused := [each.name for each in classes if each.images and each.precision is None]:
        yield f"Never predicted for a test image: {some(unused, most=10)}."
    completed = ranked(t for t in trials if t.stage == "search" and t.outcome == "completed")
    if len(tied := [t.number for t in completed if t.score == completed[0].score]) > 1:
        score = plan.metric.format(completed[0].score)
        yield (
            f"Trials {some(sorted(tied), most=10)} tie at {score}, "
            f"so their settings may be equally good. Trial {tied[0]} had the lowest loss."
        )


def doubts_of(folder: Folder, trials: list[Trial], data: Dataset) -> list[Doubt]:
    """By the best of the probes that read the most images. The worst comes first."""
    probes = [trial for trial in trials if trial.stage == "probe" and trial.outcome == "completed"]
    best = max(probes, key=lambda trial: (trial.latest.images, trial.sort_key), default=None)
    if not (best and (found := read_arrays_if_whole(folder.of(best) / HEADS_FILE, DOUBTS))):
        return []
    rows, suggested = found[f"{DOUBTS}rows"], data.label_texts(found[f"{DOUBTS}suggested"])
    return [
        Doubt(path=printable(data.names[row]), label=label, suggested=other)
        for row, label, other in zip(
            rows, data.label_texts(data.labels[rows]), suggested, strict=True
        )
    ]


def _estimate(scores: np.ndarray, sample: Sample, metric: Metric) -> Estimate:
    low, high = sample.interval(scores, metric.is_share)
    return Estimate(
        score=scores.mean(), low=low, high=high, images=len(scores), groups=len(sample.sizes)
    )


def _in_words(estimate: Estimate, metric: Metric) -> str:
    score, low, high = map(metric.format, (estimate.score, estimate.low, estimate.high))
    images = counted(estimate.images, "image")
    groups = f" in {counted(estimate.groups, 'group')}" if estimate.groups < estimate.images else ""
    return f"{score} ({CONFIDENCE:.0%} interval {low} to {high}) on {images}{groups}"

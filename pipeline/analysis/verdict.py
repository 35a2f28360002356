"""Did dropping help? Judged on test images, as the search has selected on the validation ones."""

import math
from pathlib import Path

import numpy as np

from pipeline.analysis.intervals import CONFIDENCE, Sample, t_quantile
from pipeline.analysis.standing import sample_of
from pipeline.record.folder import Folder
from pipeline.record.plan import Plan
from pipeline.record.results import costs
from pipeline.record.summary import Effect, Verdict
from pipeline.record.trial import Trial
from pipeline.wording import schedule
from vit.data import Dataset, splits
from vit.engine.protocol import SCORES_FILE
from vit.tasks.metric import Metric, decimals
from vit.tasks.spec import Arrays
from vit.tensor_files import read_arrays

# A bound on the effect says something if it is within this share of the errors, or within a point.
USEFUL_SHARE, USEFUL_POINT = 0.25, 0.01


def estimate(dropping: np.ndarray, plain: np.ndarray, sample: Sample, is_share: bool) -> Effect:
    """From scores (seeds, images) of each arm. The interval covers new seeds and new images.

    The noise of a single seed on a single image is in both terms, so it errs on the wide side.
    """
    seeds, by_image = len(dropping), dropping.mean(0) - plain.mean(0)
    of_seeds = np.array([arm.mean(1).var(ddof=1) / seeds for arm in (dropping, plain)])
    welch = (seeds - 1) * of_seeds.sum() ** 2 / np.square(of_seeds).sum() if of_seeds.any() else 1
    for_seeds = t_quantile(welch) * math.sqrt(of_seeds.sum())
    for_images = sample.margin(by_image, is_share)
    difference, margin = by_image.mean(), math.hypot(for_seeds, for_images)
    most = 1 if is_share else math.inf
    return Effect(
        dropping=dropping.mean(),
        plain=plain.mean(),
        difference=difference,
        low=max(difference - margin, -most),
        high=min(difference + margin, most),
        seeds_matter_most=for_seeds > for_images,
    )


def judge(
    plan: Plan, folder: Folder, data: Dataset, dropping: list[Trial], plain: list[Trial]
) -> Verdict:
    task, name, params = plan.task, plan.aim.measure, dropping[0].params
    rows = splits.sample(data.test, data.strata, plan.eval_size, plan.sampling)
    ours, theirs = (
        [
            task.image_scores(_read_scores(folder.of(trial)), data.labels[rows], plan.objective)
            for trial in arm
        ]
        for arm in (dropping, plain)
    )
    effects = {
        each: estimate(
            np.stack([scores[each] for scores in ours]),
            np.stack([scores[each] for scores in theirs]),
            sample_of(plan, data, rows) if each == name else Sample(data.groups[rows]),
            measure.is_share,
        )
        for each, measure in task.measures.items()
        if each in ours[0]
    }
    length = schedule(plan.epochs, plan.epoch_size)
    opening = (
        "In short trials of equal compute" if plan.equal == "compute" else f"In trials of {length}"
    )
    setting = f"{params.drop_type}, {dropping[0].history[0].scores['drop_rate']:.0%} of patches"
    cost_ratio = costs(plan, dropping[0])["train_flops"] / costs(plan, plain[0])["train_flops"]
    shown = task.shown_measures(plan.objective)
    details = [_detail(task.measures[each], effects[each]) for each in shown]
    details.append(f"Training with it took {cost_ratio:.2f} times the arithmetic.")
    scored, whole = len(rows), plan.data.test
    images = f"{scored:,} of the {whole:,}" if scored < whole else f"all {whole:,}"
    details.append(
        f"Each score is the mean of {len(plain)} such trials from different random starts, on "
        f"{images} test images. None is the final model's."
    )
    finding = _finding(f"dropping ({setting})", task.measures[name], effects[name])
    return Verdict(
        sentence=f"{opening}, {finding}.",
        details=details,
        measure=name,
        effects=effects,
        cost_ratio=cost_ratio,
        dropping=[trial.number for trial in dropping],
        plain=[trial.number for trial in plain],
    )


def _read_scores(folder: Path) -> Arrays:
    return {name: each.astype(float) for name, each in read_arrays(folder / SCORES_FILE).items()}


def _finding(dropping: str, measure: Metric, effect: Effect) -> str:
    scale, digits, unit = _units(measure, effect)
    near, far = sorted(abs(end) * scale for end in (effect.low, effect.high))
    if effect.is_clear:
        verb = "raised" if effect.difference > 0 else "lowered"
        size = f"{abs(effect.difference) * scale:,.{digits}f}{unit}"
        interval = f"{CONFIDENCE:.0%} interval {near:,.{digits}f} to {far:,.{digits}f}"
        return f"{dropping} {verb} {measure.title} by {size} ({interval})"
    bound = f"{math.ceil(far * 10**digits) / 10**digits:,.{digits}f}{unit}"
    errors = 1 - effect.plain if measure.is_share else effect.plain
    if far <= scale * max(USEFUL_SHARE * errors, USEFUL_POINT * measure.is_share):
        return f"{dropping} had no clear effect on {measure.title}: {bound} at most, either way"
    remedy = (
        "More repeats (--confirm)" if effect.seeds_matter_most else "More unrelated test images"
    )
    return (
        f"we cannot tell whether {dropping} helps: it may change {measure.title} by up to {bound}. "
        f"{remedy} would narrow that most"
    )


def _detail(measure: Metric, effect: Effect) -> str:
    scale, digits, unit = _units(measure, effect)
    ours, theirs = (
        f"{scale * x:,.{digits}f}{'%' if unit else ''}" for x in (effect.dropping, effect.plain)
    )
    change, low, high = (
        f"{scale * x:+,.{digits}f}" for x in (effect.difference, effect.low, effect.high)
    )
    return (
        f"Those trials' {measure.title.removeprefix('the ')}: {ours} with it, {theirs} without; "
        f"{change}{unit} ({low} to {high})."
    )


def _units(measure: Metric, effect: Effect) -> tuple[int, int, str]:
    return (100, 1, " points") if measure.is_share else (1, max(decimals(effect.plain) - 1, 0), "")

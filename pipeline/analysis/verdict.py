"""Did dropping help? Judged on test images, as the search has selected on the validation ones."""

import math
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

from pipeline.record.folder import Folder
from pipeline.record.plan import Plan
from pipeline.record.results import costs
from pipeline.record.summary import Effect, Verdict
from pipeline.record.trial import Trial
from pipeline.wording import schedule
from vit.engine.protocol import SCORES_FILE
from vit.tasks.metric import Metric
from vit.tasks.spec import Arrays
from vit.tensor_files import read_arrays

CONFIDENCE = 0.95


def estimate(dropping: np.ndarray, plain: np.ndarray, one_image: float = 1.0) -> Effect:
    """From scores (seeds, images) of each arm. The interval covers new seeds and new images.

    The noise of a single seed on a single image is in both terms, so it errs on the wide side.
    `one_image` is the most that an image's score can change: even arms that agree on every image
    might differ on the next.
    """
    (seeds, images), by_image = dropping.shape, dropping.mean(0) - plain.mean(0)
    of_seeds = np.array([arm.mean(1).var(ddof=1) / seeds for arm in (dropping, plain)])
    of_images = by_image.var() / max(images - 1, 1) + 2 * (one_image / images) ** 2
    welch = (seeds - 1) * of_seeds.sum() ** 2 / np.square(of_seeds).sum() if of_seeds.any() else 1
    t_seeds, t_images = stdtrit([welch, max(images - 1, 1)], (1 + CONFIDENCE) / 2)
    margin = math.sqrt(t_seeds**2 * of_seeds.sum() + t_images**2 * of_images)
    difference = by_image.mean()
    return Effect(
        dropping=dropping.mean(),
        plain=plain.mean(),
        difference=difference,
        low=max(difference - margin, -(one_image or math.inf)),
        high=min(difference + margin, one_image or math.inf),
    )


def judge(plan: Plan, folder: Folder, dropping: list[Trial], plain: list[Trial]) -> Verdict:
    task = plan.task
    ours, theirs = (
        [task.image_scores(_read_scores(folder.of(trial))) for trial in arm]
        for arm in (dropping, plain)
    )
    effects = {
        name: estimate(
            np.stack([each[name] for each in ours]),
            np.stack([each[name] for each in theirs]),
            one_image=float(measure.is_share),
        )
        for name, measure in task.measures.items()
    }
    name, params = task.objectives[plan.objective].measure, dropping[0].params
    length = schedule(plan.epochs, plan.epoch_size)
    opening = (
        f"At equal compute ({length} of the first trial)"
        if plan.equal == "compute"
        else f"After {length}"
    )
    setting = f"{params.drop_type}, {dropping[0].history[0].scores['drop_rate']:.0%} of tokens"
    cost_ratio = costs(plan, dropping[0])["train_flops"] / costs(plan, plain[0])["train_flops"]
    details = [_detail(task.measures[each], effects[each]) for each in task.shown_measures()]
    details.append(f"Training cost: {cost_ratio:.2f} times the FLOPs.")
    scored, whole = len(ours[0][name]), plan.data.test
    images = f"{scored:,} of the {whole:,}" if scored < whole else f"all {whole:,}"
    details.append(f"From {len(plain)} seeds a side, on {images} test images.")
    return Verdict(
        sentence=f"{opening}, dropping ({setting}) {_finding(task.measures[name], effects[name])}.",
        details=details,
        measure=name,
        effects=effects,
        cost_ratio=cost_ratio,
        dropping=[trial.number for trial in dropping],
        plain=[trial.number for trial in plain],
    )


def _read_scores(folder: Path) -> Arrays:
    return {name: each.astype(float) for name, each in read_arrays(folder / SCORES_FILE).items()}


def _finding(measure: Metric, effect: Effect) -> str:
    scale, digits, unit = _units(measure)
    near, far = sorted(abs(end) * scale for end in (effect.low, effect.high))
    if not effect.is_clear and measure.is_share and far >= 50:
        return "could not be judged: there are too few seeds or test images"
    if not effect.is_clear:
        bound = math.ceil(far * 10**digits) / 10**digits
        return f"made no difference larger than {bound:.{digits}f}{unit} to {measure.title}"
    verb, size = "raised" if effect.difference > 0 else "lowered", abs(effect.difference) * scale
    interval = f"{CONFIDENCE:.0%} interval {near:.{digits}f} to {far:.{digits}f}"
    return f"{verb} {measure.title} by {size:.{digits}f}{unit} ({interval})"


def _detail(measure: Metric, effect: Effect) -> str:
    scale, digits, unit = _units(measure)
    ours, theirs = (
        f"{scale * x:.{digits}f}{'%' if unit else ''}" for x in (effect.dropping, effect.plain)
    )
    change, low, high = (
        f"{scale * x:+.{digits}f}" for x in (effect.difference, effect.low, effect.high)
    )
    name = measure.title.capitalize()
    return f"{name}: {ours} with it, {theirs} without; {change}{unit} ({low} to {high})."


def _units(measure: Metric) -> tuple[int, int, str]:
    return (100, 1, " points") if measure.is_share else (1, 4, "")

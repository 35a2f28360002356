"""What a search tells its user."""

import shlex
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from pipeline.options import Options
from pipeline.record.folder import Folder
from pipeline.record.plan import Plan
from pipeline.record.summary import Summary
from pipeline.record.trial import Trial, ranked, tally
from pipeline.terminal.command import invocation
from pipeline.terminal.tables import (
    Leaderboard,
    class_sizes,
    class_table,
    patch_costs,
    probe_table,
    space_table,
)
from pipeline.wording import duration, schedule
from vit.data import Dataset
from vit.data.source import some
from vit.params import AUGMENTATIONS, DROP_DETAILS, NO_BACKBONE

WHAT_DROPPING_IS = "Dropping hides random patches of each image in training. Did it help?"


def about_data(data: Dataset) -> list[str]:
    height, width, channels = data.shape
    classes = f"{len(data.classes)} classes of " if data.classes else ""
    return [
        f"{data.name}: {classes}{height}x{width} {'grey' if channels == 1 else 'colour'} images; "
        f"{len(data.train):,} to train, {len(data.val):,} to validate, {len(data.test):,} to test",
        *data.notes,
    ]


def about_fallback(plan: Plan) -> Iterator[str]:
    if plan.fallback:
        yield f"This search is from scratch, which scores far lower on photos. {plan.fallback}"


def about_plan(plan: Plan, folder: Folder) -> Iterator[str]:
    for name, each in plan.backbones.items():
        yield f"Backbone {each.name}: {_size(plan, name)}, licence {each.licence or 'unknown'}"
    if plan.aim.note:
        yield f"The objective is {plan.objective}. {plan.aim.note}"
    if not plan.space.varied:
        yield f"One configuration in {folder.shown}: {schedule(plan.epochs, plan.epoch_size)}"
        return
    first = " It starts by probing: each backbone stays frozen, and gets a linear head."
    yield f"Search in {folder.shown}.{first if plan.backbones else ''}"
    if sample := _validation_sample(plan):
        yield f"To save time, models are compared on {sample}."


def about_trials(plan: Plan) -> Iterator[str]:
    if not plan.space.varied:
        return
    length = schedule(plan.epochs, plan.epoch_size)
    if plan.equal == "epochs":
        yield f"Each trial trains for {length}."
    else:
        yield f"The first trial trains for {length}, and each other one for as much arithmetic."
    if plan.rungs:
        rungs = " and ".join(map(str, plan.rungs))
        yield f"Trials outside the best third are stopped (pruned) after epoch {rungs}."


def dry_run(plan: Plan, options: Options, data: Dataset) -> Iterator[RenderableType]:
    yield from about_trials(plan)
    first = plan.first_params
    fixed = first.model_dump(exclude={*plan.space.dimensions, *DROP_DETAILS})
    if data.classes:
        yield from ("", class_sizes(data))
    yield from ("", space_table(plan), "")
    if fixed:
        yield from (f"Fixed: {_settings(fixed)}", "")
    yield from (f"Cost at depth {first.depth} and width {first.dim}:", patch_costs(plan))
    if options.time and not plan.backbones:
        yield ""
        yield "Under --time, these are the most: measured speed may lower epochs, width and tokens."


def conclusion(
    summary: Summary, plan: Plan, trials: list[Trial], folder: Folder
) -> Iterator[RenderableType]:
    searched = [trial.stopped() for trial in trials if trial.stage == "search"]
    if probes := [trial for trial in trials if trial.stage == "probe" and trial.history]:
        yield from ["", "Frozen backbones, each with a linear head at its best depth:"]
        yield probe_table(plan, probes, summary.best.trial)
    if len(searched) > 1:
        yield from ["", f"{len(searched)} trials: {tally(searched)}"]
        winner = [
            each for each in [trials[summary.best.trial]] if each.stage in ("search", "confirm")
        ]
        others = [trial for trial in ranked(searched) if trial.number != summary.best.trial]
        yield Leaderboard(plan, [*winner, *others][:5], summary.best.trial)
    yield from _about_scores(summary)
    yield from ["", *_about_best(summary, plan, trials[summary.best.trial]), *about_fallback(plan)]
    if trials[summary.best.trial].stage == "probe" and any(t.params.tuned_blocks for t in trials):
        yield "Fine-tuning scored lower on validation, so the result is the frozen backbone."
    if verdict := summary.verdict:
        yield from [
            "",
            WHAT_DROPPING_IS,
            verdict.sentence,
            *(f"  {line}" for line in verdict.details),
        ]
    elif len(searched) > 1 and summary.standing and not summary.standing.beats_baseline:
        yield from ["", "There is no verdict on dropping: the model may have learned nothing."]
    if summary.doubts:
        first = some((each.path for each in summary.doubts), most=3)
        yield from ["", f"Labels to check, in {folder.shown / folder.doubts.name}: {first}."]
    yield ""
    where = shlex.quote(str(folder.shown))
    yield Text(  # never wrapped, since it is there to be copied
        f"Model    {folder.shown / folder.best.name}\n"
        f"Report   {folder.shown / folder.report.name}\n"
        f"Compare  {invocation('ui')} {where}\n"
        f"Predict  {invocation('predict')} {where} IMAGES...\n"
        f"Export   {invocation('export')} {where}"
    )


def _about_scores(summary: Summary) -> Iterator[RenderableType]:
    if summary.standing:
        yield from ["", *summary.standing.sentences]
    if summary.classes:
        yield class_table(summary.classes)
    yield from summary.notes


def _about_best(summary: Summary, plan: Plan, winner: Trial) -> Iterator[str]:
    """The winning trial and the final model have different settings and scores."""
    best, verdict = summary.best, summary.verdict
    named = ["patch_size", "depth", "dim", "drop_type", "drop_prob", "augment", "flip"]
    named += plan.space.varied
    if best.backbone and not best.params.tuned_blocks:
        named = ["backbone", "patch_size", "depth", "tuned_blocks"]
    own = winner.params.in_effect()
    title = f"Best: trial {best.trial}, with" if plan.space.varied else "Trained with"
    yield f"{title} {_settings({name: value for name, value in own.items() if name in named})}"
    if best.score is not None:
        source = " in the search" if plan.space.varied else ""
        if verdict and best.trial in verdict.dropping + verdict.plain:
            source = ", the mean of repeats in which these settings beat the search's leader"
        source += f", on {sample}" if (sample := _validation_sample(plan)) else ""
        yield f"  {best.objective:<12}{plan.metric.format(best.score)}{source}"
    metric, length = plan.aim.test_metric, schedule(best.epochs, best.epoch_size)
    is_tuned = bool(best.params.tuned_blocks)
    length = f"after {length}" if is_tuned else "with a linear head"
    if best.model_trial != best.trial:
        final = best.params.in_effect()
        changed = {name: value for name, value in final.items() if own.get(name) != value}
        changes = f", but with {_settings(changed)}" if changed else ""
        how = "trained anew with those settings" if is_tuned else "with its head fitted again"
        yield f"Final model: trial {best.model_trial}, {how}{changes}"
    yield f"  {metric.name:<11} {metric.format(best.test[metric.name])} {length}"
    for remark in plan.task.remarks(best.test, plan.objective):
        yield f"  {remark.label:<12}{remark.value} {remark.note}"
    if best.params.backbone != NO_BACKBONE:
        yield f"It started from {best.params.backbone}, which may have seen any public image."


def lateness(seconds: float, allowed: float) -> str:
    return f"This took {duration(seconds)}, which is {int(seconds - allowed)} s more than --time."


def _validation_sample(plan: Plan) -> str | None:
    if plan.eval_size and plan.eval_size < plan.data.val:
        which = "a sample of" if plan.sampling == "proportional" else "the first"
        return f"{which} {plan.eval_size:,} of the {plan.data.val:,} validation images"
    return None


def _size(plan: Plan, backbone: str) -> str:
    deepest = max(plan.space.values_of("depth"))
    whole = plan.space.params(plan.space.nearest({"backbone": backbone, "depth": deepest}))
    return f"{plan.cost(whole).weights / 1e6:.1f} M weights"


def _settings(values: dict[str, object]) -> str:
    return ", ".join(
        f"{name} {value}" + (f" ({AUGMENTATIONS[str(value)]})" if name == "augment" else "")
        for name, value in values.items()
    )

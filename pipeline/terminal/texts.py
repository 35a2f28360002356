"""What a search tells its user."""

import shlex

from rich.console import RenderableType
from rich.table import Table

from pipeline.options import Options
from pipeline.record.folder import Folder
from pipeline.record.plan import Plan
from pipeline.record.summary import Summary
from pipeline.record.trial import Trial, ranked, tally
from pipeline.wording import counted, format_score, schedule
from search_spaces.fitting import MOST_TOKENS, tokens_by_patch_size
from vit.data import Dataset
from vit.params import DROP_DETAILS

USUAL_PATCHES = (2, 4, 8, 16, 32)  # a dry run prices these beside the searched ones


def about_data(data: Dataset) -> list[str]:
    height, width, channels = data.shape
    classes = f"{len(data.classes)} classes of " if data.classes else ""
    return [
        f"{data.name}: {classes}{height}x{width} {'grey' if channels == 1 else 'colour'} images; "
        f"{len(data.train):,} to train, {len(data.val):,} to validate, {len(data.test):,} to test",
        *data.notes,
    ]


def about_plan(plan: Plan, folder: Folder) -> list[str]:
    length = schedule(plan.epochs, plan.epoch_size)
    if not plan.space.varied:
        return [f"One configuration in {folder.shown}: {length}"]
    each = "a trial" if plan.equal == "epochs" else "for the first trial and its FLOPs for each"
    rungs = " and ".join(map(str, plan.rungs))
    stops = f"; ASHA's rungs: {rungs}" if plan.rungs else ""
    return [f"Search in {folder.shown}: {length} {each}{stops}"]


def dry_run(plan: Plan, options: Options) -> list[RenderableType]:
    baseline = plan.baseline.params
    space = _table("setting", "values")
    for name, dimension in plan.space.dimensions.items():
        space.add_row(name, str(dimension))
    fixed = baseline.model_dump(exclude={*plan.space.dimensions, *DROP_DETAILS})

    searched, tokens = plan.space.values_of("patch_size"), tokens_by_patch_size(plan.data.shape)
    sizes = {*searched, *(n for n in USUAL_PATCHES if 1 < tokens.get(n, 0) <= MOST_TOKENS)}
    by_size = {
        size: plan.cost(baseline.model_copy(update={"patch_size": size}))
        for size in sorted(sizes, reverse=True)
    }
    unit = by_size[max(sizes & set(USUAL_PATCHES) or sizes)]
    costs = _table("patch", "searched", "tokens", "attention pairs", "FLOPs an image", "weights")
    for size, cost in by_size.items():
        costs.add_row(
            str(size),
            "yes" if size in searched else "no",
            f"{cost.tokens:,}",
            f"{cost.attention_pairs:,} ({_times(cost.attention_pairs / unit.attention_pairs)})",
            f"{cost.flops / 1e6:,.1f} M ({_times(cost.flops / unit.flops)})",
            f"{cost.weights:,}",
        )
    timed = [
        "",
        "Under --time, these are the most: measured speed may lower epochs, width and tokens.",
    ]
    return [
        "", space, "", f"Fixed: {_settings(fixed)}",
        "", f"Cost at depth {baseline.depth} and width {baseline.dim}:", costs,
        *(timed if options.time else ()),
    ]  # fmt: skip


def leaderboard(plan: Plan, trials: list[Trial]) -> Table:
    varied = plan.space.varied
    table = _table("trial", *varied, "epochs", plan.metric, "outcome")
    for trial in trials:
        settings = trial.params.in_effect()
        table.add_row(
            str(trial.number),
            *(str(settings.get(name, "")) for name in varied),
            f"{len(trial.history)}/{trial.job.epochs}",
            format_score(plan.metric, trial.score),
            trial.outcome,
            style="dim" if trial.outcome == "pruned" else None,
        )
    return table


def conclusion(
    summary: Summary, plan: Plan, trials: list[Trial], folder: Folder
) -> list[RenderableType]:
    best, searched = summary.best, [trial.stopped() for trial in trials if trial.stage == "search"]
    lines: list[RenderableType] = []
    if len(searched) > 1:
        top = leaderboard(plan, ranked(searched)[:5])
        lines += ["", f"{len(searched)} trials: {tally(searched)}", top]
    if summary.verdict:
        lines += ["", summary.verdict.sentence, *(f"  {line}" for line in summary.verdict.details)]

    named = ["patch_size", "depth", "dim", "drop_type", *plan.space.varied, "augment", "flip"]
    settings = {name: value for name, value in best.params.in_effect().items() if name in named}
    metric, where = plan.test_metric, shlex.quote(str(folder.shown))
    test = f"{format_score(metric, best.test[metric])} after {counted(best.epochs, 'epoch')}"
    if plan.data.is_imbalanced:
        test += (
            f" (balanced: {best.test['test_bal_acc']:.2%};"
            f" always the largest class: {plan.data.majority:.2%})"
        )
    title = f"Best: trial {best.trial}, with" if plan.space.varied else "Trained with"
    lines += ["", f"{title} {_settings(settings)}"]
    if best.score is not None:
        lines.append(f"  {best.objective:<12}{format_score(best.objective, best.score)}")
    return [
        *lines,
        f"  {metric:<12}{test}",
        "",
        f"Model    {folder.shown / folder.best.name}",
        f"Report   {folder.shown / folder.report.name}",
        f"Compare  python -m pipeline.ui {where}",
        f"Predict  python -m pipeline.predict {where} IMAGES...",
    ]


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.2g}x"


def _settings(values: dict[str, object]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())


def _table(*columns: str) -> Table:
    return Table(*columns, box=None, pad_edge=False, padding=(0, 1), header_style="bold")

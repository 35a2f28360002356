"""The tables that a search prints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions
from rich.table import Table
from rich.text import Text

from pipeline.record.plan import Plan
from pipeline.record.trial import Trial
from pipeline.wording import short_name
from search_spaces.fitting import MOST_TOKENS, tokens_by_patch_size
from vit.data import Dataset
from vit.data.dataset import class_counts
from vit.tasks.by_class import ClassScores

MOST_SCORED_CLASSES, MOST_COUNTED_CLASSES, MOST_MISTAKES = 10, 30, 20
USUAL_PATCHES = (2, 4, 8, 16, 32)  # a dry run prices these beside the searched ones


@dataclass(frozen=True)
class Leaderboard:
    """In a narrow terminal, headers take two lines, and then the last settings are left out."""

    plan: Plan
    trials: list[Trial]
    winner: int | None = None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Table]:
        unbounded = options.update_width(1_000)
        for table in self._widest_first():
            if console.measure(table, options=unbounded).maximum <= options.max_width:
                break
        yield table

    def _widest_first(self) -> Iterator[Table]:
        varied = self.plan.space.varied
        yield self._table(varied, varied)
        for count in range(len(varied), -1, -1):
            table = self._table(varied[:count], [n.replace("_", "\n") for n in varied[:count]])
            table.padding, table.caption_justify = (0, 1, 0, 0), "left"
            if hidden := varied[count:]:
                table.caption = f"No room for: {', '.join(hidden)}"
            yield table

    def _table(self, names: list[str], headers: list[str]) -> Table:
        metric = self.plan.metric
        table = _table("trial", *headers, "epochs", metric.name, "outcome")
        for trial in self.trials:
            settings = trial.params.in_effect() | {"backbone": short_name(trial.params.backbone)}
            table.add_row(
                str(trial.number),
                *(str(settings.get(name, "")) for name in names),
                f"{len(trial.history)}/{trial.job.epochs}",
                metric.format(trial.score),
                "winner" if trial.number == self.winner else trial.outcome,
                style="dim" if trial.outcome == "pruned" else None,
            )
        return table


def probe_table(plan: Plan, probes: list[Trial], winner: int) -> Table:
    table = _table("trial", "backbone", "tokens", "images", "depth", plan.metric.name, "")
    for trial in probes:
        params, images = trial.params, f"{trial.job.epoch_size:,}"
        name, tokens = short_name(params.backbone), str(plan.cost(params).tokens)
        table.add_row(
            str(trial.number),
            name,
            tokens,
            images,
            str(params.depth),
            plan.metric.format(trial.score),
            "winner" * (trial.number == winner),
        )
    return table


def class_table(classes: Sequence[ClassScores], rest: str = "the report") -> Table:
    """Of many classes, those that are found least. `rest` is where the others are."""
    table = _table("class", "test images", "recall", "precision")
    if len(classes) > MOST_SCORED_CLASSES:
        table.caption = f"The lowest of {len(classes):,}; {rest} has all."
        tested = (each for each in classes if each.images)
        classes = sorted(tested, key=lambda each: each.recall or 0)[:MOST_SCORED_CLASSES]
    for each in classes:
        shares = ("" if x is None else f"{x:.1%}" for x in (each.recall, each.precision))
        table.add_row(Text(each.name), f"{each.images:,}", *shares)
    return table


def mistake_table(mistakes: Sequence[tuple[str, str, str, float | None]]) -> Table:
    """Each is a file, its label, the model's answer and its confidence in that."""
    has_confidence = mistakes[0][3] is not None
    table = _table("mistake", "label", "predicted", *["confidence"] * has_confidence)
    table.columns[0].overflow = "fold"  # a name that is cut short finds no file
    if len(mistakes) > MOST_MISTAKES:
        table.caption = f"The worst of {len(mistakes):,}; --json has all."
    for *texts, confidence in mistakes[:MOST_MISTAKES]:
        table.add_row(*map(Text, texts), *([f"{confidence:.1%}"] if has_confidence else []))
    return table


def class_sizes(data: Dataset) -> Table:
    """Of many classes, the largest and the smallest."""
    table, half = _table("class", "train", "validation", "test"), MOST_COUNTED_CLASSES // 2
    splits = data.train, data.val, data.test
    counts = [class_counts(data.labels[rows], len(data.classes)) for rows in splits]
    shown = sorted(range(len(data.classes)), key=lambda number: -counts[0][number])
    if len(shown) > MOST_COUNTED_CLASSES:
        table.caption = f"The largest and smallest of {len(shown):,}"
        shown = shown[:half] + shown[-half:]
    for number in shown:
        table.add_row(Text(data.classes[number]), *(f"{each[number]:,}" for each in counts))
    return table


def space_table(plan: Plan) -> Table:
    table = _table("setting", "values")
    for name, dimension in plan.space.dimensions.items():
        table.add_row(name, str(dimension))
    return table


def patch_costs(plan: Plan) -> Table:
    """Of the first trial's model at each patch size."""
    searched, tokens = plan.space.values_of("patch_size"), tokens_by_patch_size(plan.data.shape)
    sizes = {*searched, *(n for n in USUAL_PATCHES if 1 < tokens.get(n, 0) <= MOST_TOKENS)}
    first = plan.first_params
    by_size = {
        size: plan.cost(first.replace(patch_size=size)) for size in sorted(sizes, reverse=True)
    }
    unit = by_size[max(sizes & set(USUAL_PATCHES) or sizes)]
    table = _table("patch", "searched", "tokens", "attention pairs", "FLOPs an image", "weights")
    for size, cost in by_size.items():
        table.add_row(
            str(size),
            "yes" if size in searched else "no",
            f"{cost.tokens:,}",
            f"{cost.attention_pairs:,} ({_times(cost.attention_pairs / unit.attention_pairs)})",
            f"{cost.flops / 1e6:,.1f} M ({_times(cost.flops / unit.flops)})",
            f"{cost.weights:,}",
        )
    return table


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.2g}x"


def _table(*columns: str) -> Table:
    return Table(*columns, box=None, pad_edge=False, padding=(0, 1), header_style="bold")

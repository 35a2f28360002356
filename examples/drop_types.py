"""Which drop type? Each at three rates, with a larger patch and random erasing as controls.

python -m examples.drop_types --data PATH [--limit N] [--epochs N]
"""

import argparse
from pathlib import Path
from typing import Any, Literal

import matplotlib.pyplot as plt
import pyarrow.parquet as pq
import yaml

from pipeline.inputs.loading import load_data
from pipeline.search import Options, search
from search_spaces import PRESETS
from search_spaces.fitting import patch_sizes_near

Row = dict[str, Any]
OUT = Path("runs/drop-types")


def compare(
    options: Options, name: str, equal: Literal["epochs", "compute"], **changes: Any
) -> list[Row]:
    """Run the preset with `changes`. Its first trial drops nothing, and sets the compute."""
    space = OUT / f"{name}.yaml"
    space.write_text(yaml.safe_dump(yaml.safe_load(PRESETS["drop-types"].read_text()) | changes))
    search(options.replace(space=str(space), out=OUT / name, equal=equal))
    return [
        row | {"equal": equal} for row in pq.read_table(OUT / name / "trials.parquet").to_pylist()
    ]


def label(row: Row, usual_patch: int) -> str:
    kind = f"patch {row['patch_size']}" if row["patch_size"] != usual_patch else row["drop_type"]
    return ("erasing" if row["erase"] else kind) + ", equal compute" * (row["equal"] == "compute")


def plot(groups: dict[str, list[Row]]) -> None:
    figure, panels = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
    for axes, key, kind in zip(
        panels, ("val_acc", "stress_acc"), ("clean", "stressed"), strict=True
    ):
        for index, (name, rows) in enumerate(groups.items()):
            scores, colour = [100 * row[key] for row in rows], f"C{index}"
            if rows[0]["drop_type"] == "none":
                axes.axhline(scores[0], color=colour, linestyle=":", label=name)
            else:
                axes.plot(
                    [row["drop_prob"] for row in rows], scores, "o-", color=colour, label=name
                )
        axes.set(xlabel="drop_prob", title=f"{kind} validation accuracy, %")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside right center", fontsize=8, frameon=False
    )
    figure.savefig(OUT / "drop-types.png", dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--data", "--limit", "--epochs"):
        parser.add_argument(flag, required=flag == "--data")
    flags = vars(parser.parse_args())
    options = Options(**flags, trials=13, no_pruning=True, confirm=0, final_epochs=0)
    shape = load_data(options).shape
    patches = [patch_sizes_near(shape, tokens)[0] for tokens in (64, 16)]
    OUT.mkdir(parents=True, exist_ok=True)
    rows = compare(options, "types", "epochs")
    rows += compare(options, "erasing", "epochs", drop_type="none", erase=0.5)
    rows += compare(options, "patch", "epochs", drop_type="none", patch_size=patches[1])
    rows += compare(options, "remove-compute", "compute", drop_type=["none", "remove"])[1:]
    rows += compare(options, "patch-compute", "compute", drop_type="none", patch_size=patches)[1:]

    groups: dict[str, list[Row]] = {}
    for row in sorted(
        rows, key=lambda row: (row["equal"] == "compute", row["drop_type"], row["drop_prob"])
    ):
        groups.setdefault(label(row, patches[0]), []).append(row)
    print("\n| setting | rate | FLOPs | clean, % | stressed, % |\n|---|---|---|---|---|")
    for name, group in groups.items():
        for row in group:
            rate = row["drop_prob"] if row["drop_type"] != "none" else ""
            cost, clean = row["train_flops"] / rows[0]["train_flops"], 100 * row["val_acc"]
            print(f"| {name} | {rate} | {cost:.2f} | {clean:.1f} | {100 * row['stress_acc']:.1f} |")
    plot(groups)

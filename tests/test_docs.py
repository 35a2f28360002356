"""The manual's tables follow from the code. To rewrite one: python -m tests.test_docs"""

import re
from pathlib import Path
from typing import get_args

from pipeline.options import Options
from vit.params import Params

DOCS = Path(__file__).parents[1] / "docs"
SIGNS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<", "multiple_of": "a multiple of"}
DERIVED = {"patch_size", "dim", "batch_size", "weight_decay", "drop_path", "flip", "erase", "mix"}


def settings_table():
    lines = ["| setting | default | values | meaning |", "|---|---|---|---|"]
    for name, field in Params.model_fields.items():
        default = "derived" if name in DERIVED or field.default_factory else f"`{field.default}`"
        rules = [
            f"{sign} {getattr(rule, key)}"
            for rule in field.metadata
            for key, sign in SIGNS.items()
            if hasattr(rule, key)
        ]
        others = ["any text"] if field.annotation is str else ["true", "false"]
        values = ", ".join(rules or get_args(field.annotation) or others)
        lines.append(f"| `{name}` | {default} | {values} | {field.description} |")
    return "\n".join(lines)


def test_the_table_of_settings_is_current():
    assert settings_table() in (DOCS / "spaces.md").read_text()


def test_every_flag_is_in_the_manual():
    manual = (DOCS / "search.md").read_text()
    assert [
        name for name in Options.model_fields if f"`--{name.replace('_', '-')}" not in manual
    ] == []


def test_links_lead_somewhere():
    for page in [*DOCS.glob("*.md"), DOCS.parent / "README.md"]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


if __name__ == "__main__":
    print(settings_table())

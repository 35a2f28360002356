"""A search, checked and packed for a cluster."""

import difflib
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.options import Options
from pipeline.terminal.command import parse
from pipeline.uris import chosen_experiment, without_credentials
from pipeline.wording import flag
from search_spaces import PRESETS, read_space
from vit.data.named import NAMED_SETS
from vit.errors import InputError

SEARCH = ["-P", "-m", "pipeline.search"]  # -P, or a checkout in its folder would shadow our code


@dataclass(frozen=True)
class SpaceFile:
    name: str  # safe in a script, and as the key of a ConfigMap
    text: str


@dataclass(frozen=True)
class JobSpec:
    options: Options
    space: SpaceFile | None  # unless it is a preset

    @staticmethod
    def of(arguments: Sequence[str]) -> "JobSpec":
        options = parse(Options, "search", arguments)
        if options.address:
            raise InputError("The search joins the cluster that it is sent to. Drop its --address.")
        _refuse_misspelt(options.data)
        read_space(options.space)
        if options.space in PRESETS:
            return JobSpec(options, None)
        path = Path(options.space).expanduser()
        name = re.sub(r"[^A-Za-z0-9_-]", "-", path.stem)[:100] + ".yaml"
        return JobSpec(options, SpaceFile(name, path.read_text(encoding="utf-8-sig")))

    def flags(self, inherits_environment: bool = False) -> list[str]:
        """What the user set, on the command line or by --config, less the space file."""
        values = self.options.model_dump(exclude_unset=True)
        if self.space:
            del values["space"]
        if self.options.time:
            values["time"] = f"{self.options.time}".removesuffix(".0") + "s"
        from_environment = None if inherits_environment else os.environ.get("MLFLOW_TRACKING_URI")
        if uri := self.options.tracking_uri or from_environment:
            values["tracking_uri"] = _bare(uri)
        if not inherits_environment and (name := chosen_experiment(self.options.experiment)):
            values["experiment"] = name
        return [word for name, value in values.items() for word in _words(name, value)]


def note(message: str) -> None:
    """Standard output is kept for what is submitted, and for the job's own words."""
    print(message, file=sys.stderr)


def _words(name: str, value: object) -> list[str]:
    if isinstance(value, tuple):
        return [word for each in value for word in _words(name, each)]
    if value is None or isinstance(value, bool):
        return [flag(name)] if value else []
    return [f"{flag(name)}={value}"] if str(value).startswith("-") else [flag(name), str(value)]


def _bare(uri: str) -> str:
    """Every scheduler stores and shows what it is sent, so credentials stay behind."""
    if (hidden := without_credentials(uri)) == uri:
        return uri
    note(
        "The tracking URI is sent without its credentials. Give them in the job's environment: "
        "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or PGUSER and PGPASSWORD."
    )
    return re.sub(r"\*\*\*@|[\w-]+=\*\*\*[&;]?", "", hidden).rstrip("?&;")


def _refuse_misspelt(data: str) -> None:
    """A path may exist only on the cluster, so only a near miss of a name is sure to be wrong."""
    if data in NAMED_SETS or "/" in data or os.path.exists(data):  # noqa: PTH110 (never raises)
        return
    for name in difflib.get_close_matches(data.lower(), NAMED_SETS, n=1, cutoff=0.8):
        raise InputError(f"--data is {data!r}. Did you mean {name}? For a path, write ./{data}.")

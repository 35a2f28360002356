"""What `train` takes from the search that its settings came from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.options import DataOptions
from pipeline.record.folder import Folder
from pipeline.record.opening import open_record
from pipeline.record.plan import Plan
from pipeline.record.summary import Best
from search_spaces.dimensions import Choice
from search_spaces.schema import FITTED_TO_DATA, Request
from vit.data import Dataset
from vit.params import Dropping

MAY_CHANGE_LABELS = {"flip", "augment"}
ONLY_IN_A_COPY = {*Dropping.model_fields, *MAY_CHANGE_LABELS, "patch_overlap", "label_smoothing"}


@dataclass(frozen=True)
class Parent:
    plan: Plan
    best: Best
    data: str  # where that is now

    @classmethod
    def of(cls, params_file: Path) -> "Parent | None":
        folder = Folder(params_file.absolute().parent.parent)
        if not (folder.settings.exists() and folder.summary.exists()):
            return None
        record = open_record(folder.path)
        if not (summary := record.summary()):
            return None
        return cls(record.plan, summary.best, record.locations().data_from(folder.path))

    def flags(self, has_own_data: bool) -> dict[str, Any]:
        source = self.plan.source.model_dump() | {"data": self.data}
        return ({"task": source["task"]} if has_own_data else source) | {"epochs": self.best.epochs}

    def request_for(self, request: Request, options: DataOptions, data: Dataset) -> Request:
        """On other data, without what was resolved from the search's own. A flip that was harmless
        there may change labels here. A value that the user has since edited stays.
        """
        if self._is_same(options, data):
            return request
        resolved = {
            name: getattr(self.best.params, name) for name in self._resolved_from_data(data)
        }
        return {
            name: entry
            for name, entry in request.items()
            if name not in resolved or entry != Choice(values=(resolved[name],))
        }

    def _is_same(self, options: DataOptions, data: Dataset) -> bool:
        """Another size or limit leaves it the same data."""
        facts, source, given = self.plan.data, self.plan.source, DataOptions.of(options)
        same_place = Path(given.data).resolve() == Path(self.data).resolve()
        same_labels = (data.classes, given.label_column) == (facts.classes, source.label_column)
        return data.fingerprint == facts.fingerprint or (same_place and same_labels)

    def _resolved_from_data(self, other: Dataset) -> set[str]:
        plan = self.plan
        # A request that names such minor settings all at once is itself some search's params.yaml.
        request = {} if plan.request.keys() >= ONLY_IN_A_COPY else plan.request
        named = {name: entry for name, entry in request.items() if not isinstance(entry, str)}
        resolved = {*plan.space.defaults, *MAY_CHANGE_LABELS, *FITTED_TO_DATA} - named.keys()
        resolved |= {name for name in MAY_CHANGE_LABELS & named.keys() if named[name].varies}
        if other.shape[:2] == plan.data.shape[:2]:
            resolved -= set(FITTED_TO_DATA)
        if plan.max_params or plan.max_flops:
            resolved.discard("dim")
        resolved -= {"depth", "tuned_blocks", "lr"}  # a backbone's defaults, which no data sets
        if "dim" in resolved and "heads" not in named:
            resolved.add("heads")
        return resolved

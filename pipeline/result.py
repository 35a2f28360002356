"""What `search` and `train` return."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from pipeline.evaluate import evaluate
from pipeline.export import Export, Format, export
from pipeline.record.opening import open_record
from pipeline.record.summary import Summary
from vit.errors import InputError

if TYPE_CHECKING:
    import pandas

    from pipeline.analysis.evaluation import Evaluation
    from vit.data.in_memory import Data
    from vit.predictor import Predictor


class Result(Summary):
    """What `summary.json` holds, and the way to all else in the search's folder."""

    folder: Path = Field(exclude=True)

    @classmethod
    def of(cls, folder: str | Path) -> Self:
        record = open_record(Path(folder))
        if not (summary := record.summary()):
            raise InputError(f"{folder} has no result yet. Run its search to the end.")
        return cls(**dict(summary), folder=record.folder.path)

    @property
    def trials(self) -> "pandas.DataFrame":
        """A row for each trial, with its settings and scores."""
        import pandas

        return pandas.read_parquet(open_record(self.folder).folder.table)

    @property
    def model(self) -> "Predictor":
        """Each use loads it anew, on a GPU if there is one."""
        from vit.predictor import load_for_use

        return load_for_use(self.folder)

    def evaluate(self, data: "Data", **flags: Any) -> "Evaluation":
        return evaluate(self.folder, data, **flags)

    def export(self, format: Format = "onnx", out: str | Path | None = None) -> Export:
        return export(self.folder, format, out)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        """A notebook shows this, so it is short."""
        score = self.standing.sentences if self.standing else []
        verdict = [self.verdict.sentence] if self.verdict else []
        return "\n".join([f"The search in {self.folder}", *score, *verdict])

    __str__ = __repr__

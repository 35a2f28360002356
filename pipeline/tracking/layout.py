"""How a search's experiment looks in the MLflow UI."""

from pipeline.record.plan import Plan
from pipeline.record.summary import Summary


def experiment_tags(plan: Plan, summary: Summary | None) -> dict[str, str]:
    return {"mlflow.note.content": summary.verdict.sentence} if summary and summary.verdict else {}

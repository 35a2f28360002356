"""MLflow's web app, whose page first saves each search's leaderboard as the browser's own view.

A view that a link shares is gone after a reload, and cannot span experiments. The keys are
internal to MLflow's UI, so browser tests pin them.
"""

import json
import os
from typing import Any

from flask import Response, request
from jinja2 import Template
from mlflow import MlflowClient
from mlflow.server import app as flask_app
from mlflow.server.fastapi_app import app

from pipeline.tracking.experiment import Listing, list_searches
from pipeline.tracking.layout import NO_FINALS, SEARCHES, VIEW_TAG, compact

__all__ = ["app"]

VIEW_KEY = "MLflowLocalStorage-1.1-ExperimentPage-{}-ReactComponentState"
USUAL = {
    "mlflow.workflowType_v1": '"machine_learning"',  # or an experiment opens on a GenAI page
    "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": "true",  # its panel would hide the columns
}
# A value is stored once, so what the user changes stays until the search has a new result.
SCRIPT = Template("""<script>
for (const [key, value] of Object.entries({{ values | tojson }})) {
  if (localStorage[`vit-search ${key}`] !== value) localStorage[`vit-search ${key}`] = localStorage[key] = value;
}
</script>""")  # noqa: E501


@flask_app.after_request
def _with_views(response: Response) -> Response:
    if request.path != "/" or response.mimetype != "text/html":
        return response
    searches = list_searches(MlflowClient(os.environ["MLFLOW_BACKEND_STORE_URI"]))
    asked = [
        each for each in searches if each.search_id in request.args.get(SEARCHES, "").split(",")
    ]
    tables = [*([each] for each in searches if not each.is_shared), asked]
    script = SCRIPT.render(
        values=USUAL | dict(filter(None, (_stored_view(each, searches) for each in tables)))
    )
    response.direct_passthrough = False
    page = response.get_data(as_text=True).replace("<head>", f"<head>{script}", 1)
    return Response(page, mimetype="text/html", headers={"Cache-Control": "no-store"})


def _stored_view(searches: list[Listing], stored: list[Listing]) -> tuple[str, str] | None:
    """The key and the value for one table of these searches."""
    tags = (each.experiment.tags.get(VIEW_TAG + each.view) for each in searches)
    if not (views := [json.loads(json.loads(tag)["state"]) for tag in tags if tag]):
        return None
    view: dict[str, Any] = views[0]
    ids = sorted({each.experiment.experiment_id for each in searches})
    if len(searches) > 1:
        columns = [column for each in views for column in each["selectedColumns"]]
        columns.append(
            "tags.`folder`" if len(ids) < len(searches) else "attributes.`Experiment Name`"
        )
        # A filter cannot say `or`, so it names the searches that are not wanted.
        others = (x for x in stored if x.experiment.experiment_id in ids and x not in searches)
        filters = [f"tags.search_id != '{x.search_id}'" for x in others if x.search_id.isalnum()]
        filters += [NO_FINALS] * all(NO_FINALS in each["searchFilter"] for each in views)
        view |= {
            "selectedColumns": [*dict.fromkeys(columns)],
            "searchFilter": " and ".join(filters),
        }
    return VIEW_KEY.format(compact(ids)), json.dumps(view)

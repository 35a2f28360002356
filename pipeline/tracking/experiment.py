"""Which MLflow experiment holds a search: one of its own, or a named one that it shares."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from mlflow import MlflowClient, MlflowException
from mlflow.entities import Experiment, ViewType

from pipeline.record.folder import Folder
from pipeline.record.plan import Plan
from pipeline.tracking.layout import VIEW, own_tags, shared_tags
from pipeline.tracking.relocation import follow_move
from pipeline.uris import is_database, sqlite_file, sqlite_uri
from vit.data.outputs import ARTIFACTS_FOLDER
from vit.errors import InputError
from vit.files import write_whole

# An experiment's tags: its own search's id, and a prefix for each search's folder
OWNER_TAG, FOLDER_TAG = "search_id", "folder."


@dataclass(frozen=True)
class Listing:
    """A search as the store lists it."""

    search_id: str
    experiment: Experiment

    @property
    def is_shared(self) -> bool:
        return self.experiment.tags.get(OWNER_TAG) != self.search_id

    @property
    def view(self) -> str:
        """The name of its leaderboard."""
        return self.search_id if self.is_shared else VIEW

    @property
    def folder(self) -> Path | None:
        path = self.experiment.tags.get(FOLDER_TAG + self.search_id)
        return Path(path) if path else None


def connect(uri: str) -> MlflowClient:
    if (file := sqlite_file(uri)) and not file.exists():
        _create_whole(file)
    client = MlflowClient(uri)
    client.search_experiments(max_results=1)
    return client


def list_searches(client: MlflowClient) -> list[Listing]:
    """Newest first."""
    found = []
    for experiment in client.search_experiments(order_by=["creation_time DESC"]):
        tags = experiment.tags
        ids = [name.removeprefix(FOLDER_TAG) for name in tags if name.startswith(FOLDER_TAG)]
        ids += [tags[OWNER_TAG]] if OWNER_TAG in tags else []
        found += [Listing(each, experiment) for each in dict.fromkeys(ids)]
    return found


def find_search(client: MlflowClient, search_id: str) -> Listing | None:
    """If it is in several experiments, a named one comes before its own."""
    found = [
        Listing(search_id, experiment)
        for wanted in (f"`{FOLDER_TAG}{search_id}` LIKE '%'", f"{OWNER_TAG} = '{search_id}'")
        for experiment in client.search_experiments(filter_string=f"tags.{wanted}")
    ]
    return max(found, key=lambda listing: listing.is_shared, default=None)


def open_experiment(client: MlflowClient, name: str | None, folder: Folder, plan: Plan) -> Listing:
    """Finds or makes it. This always writes, so it fails on a store that can only be read."""
    if name:
        listing = Listing(plan.id, _named(client, name, folder, plan))
    else:
        listing = find_search(client, plan.id) or Listing(plan.id, _own(client, folder, plan))
    mend_artifact_paths(client.tracking_uri, listing, folder)
    tags = {FOLDER_TAG + plan.id: str(folder.path)}
    if listing.is_shared and not listing.folder:
        tags |= shared_tags(plan, None)
    for tag, value in tags.items():
        client.set_experiment_tag(listing.experiment.experiment_id, tag, value)
    return listing


def mend_artifact_paths(uri: str, listing: Listing, folder: Folder | None) -> None:
    """After a move. In a database, a shared experiment's files may be on another's machine."""
    if file := sqlite_file(uri):
        follow_move(uri, listing.experiment, file.parent)
    elif is_database(uri) and folder and listing.is_shared:
        follow_move(uri, listing.experiment, folder.path.parent, only_if_there=True)
    elif is_database(uri) and folder:
        follow_move(uri, listing.experiment, folder.path)


def _create_whole(file: Path) -> None:
    """MLflow makes its tables in steps, which a signal or a second search would spoil."""
    with tempfile.TemporaryDirectory() as scratch:
        MlflowClient(sqlite_uri(empty := Path(scratch, "empty.db")))
        write_whole(file, empty.read_bytes(), replace=False)


def _own(client: MlflowClient, folder: Folder, plan: Plan) -> Experiment:
    """A deleted experiment still holds its name, so its successor gets a number."""
    wanted = f"tags.{OWNER_TAG} = '{plan.id}'"
    earlier = client.search_experiments(ViewType.ALL, filter_string=wanted)
    name = f"{folder.path.name[:100]} {plan.id[:4]}"
    name += f" ({len(earlier) + 1})" if earlier else ""
    artifacts = _artifact_location(client.tracking_uri, folder.path, plan)
    tags = {OWNER_TAG: plan.id} | own_tags(plan, None)
    return client.get_experiment(client.create_experiment(name, artifacts, tags))


def _named(client: MlflowClient, name: str, folder: Folder, plan: Plan) -> Experiment:
    if not (experiment := client.get_experiment_by_name(name)):
        # Beside the folder, since the other searches' artifacts must outlive it.
        artifacts = _artifact_location(client.tracking_uri, folder.path.parent, plan)
        try:
            experiment = client.get_experiment(client.create_experiment(name, artifacts))
        except MlflowException:
            if not (experiment := client.get_experiment_by_name(name)):  # made by another search
                raise
    if experiment.lifecycle_stage != "active":
        raise InputError(
            f"The MLflow experiment {name!r} is deleted. Restore it, or give another --experiment."
        )
    return experiment


def _artifact_location(uri: str, home: Path, plan: Plan) -> str | None:
    """A server decides for itself. For a database, MLflow would take the working directory."""
    if file := sqlite_file(uri):
        home = file.parent
    return (home / ARTIFACTS_FOLDER / plan.id).as_uri() if is_database(uri) else None

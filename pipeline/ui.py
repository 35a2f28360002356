"""Compare trials in MLflow: `python -m pipeline.ui [DIR]`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from pipeline.errors import SearchFailed
from pipeline.system.signals import Signals
from pipeline.terminal.command import POSITIONAL, exit_statuses, parse
from pipeline.tracking.server import USUAL_PORT, free_port, serve
from pipeline.uris import chosen_uri, sqlite_file, without_credentials
from vit.errors import InputError
from vit.params import Settings

if TYPE_CHECKING:
    from pipeline.record.record import Record
    from pipeline.tracking.experiment import Listing


class Options(Settings):
    """Serve MLflow on this machine only, and print the link to a search's leaderboard."""

    search: Annotated[Path | None, POSITIONAL] = Field(
        None, title="DIR", description="A search's folder. Without it, every search is listed."
    )
    tracking_uri: str | None = Field(
        None, title="URI", description="MLflow's store, if not the one that the search used."
    )
    port: int | None = Field(
        None, ge=1, le=65535, description=f"By default {USUAL_PORT}, or else any free one."
    )


def ui(options: Options) -> None:
    """Serves until it is interrupted, unless the store has a server already."""
    from pipeline.record.opening import open_record  # late: --help answers at once
    from pipeline.tracking.finding import store_of

    record = open_record(options.search) if options.search else None
    uri = store_of(record) if record and not options.tracking_uri else None
    uri = uri or chosen_uri(options.tracking_uri)
    if (file := sqlite_file(uri)) and not file.is_file():  # MLflow would make an empty store
        raise InputError(
            f"There is no MLflow store at {uri}. Give a search's folder, or --tracking-uri."
        )
    if uri.startswith(("http://", "https://")):
        print(_links(without_credentials(uri).replace("***@", ""), _searches(uri, record)))
        return
    with Signals(), serve(uri, free_port(options.port)) as server:
        searches = _searches(uri, record)  # while the server starts
        _mend_moves(uri, searches, record)
        if server.comes_up():
            print(_links(server.url, searches), flush=True)
            print("Serving MLflow. Ctrl-C stops it.", file=sys.stderr)
        raise SearchFailed(f"MLflow's server stopped: {server.last_line()}")


def _searches(uri: str, record: "Record | None") -> list["Listing"]:
    from pipeline.tracking.checks import check_connection, refusing
    from pipeline.tracking.experiment import connect, find_search, list_searches

    search_id = record.plan.id if record else None
    check_connection(uri)
    with refusing(uri):
        client = connect(uri)
        found = [find_search(client, search_id)] if search_id else list_searches(client)
    if not any(found):
        raise InputError(
            f"MLflow at {uri} holds {'nothing of this' if search_id else 'no'} search. "
            "Give another --tracking-uri, or run the search's command again to fill this one."
        )
    return [listing for listing in found if listing]


def _mend_moves(uri: str, searches: list["Listing"], record: "Record | None") -> None:
    """What cannot be written, or is in use by its search, is served as it is."""
    from sqlalchemy.exc import DBAPIError

    from pipeline.tracking.experiment import mend_artifact_paths

    for listing in searches:
        with suppress(DBAPIError):
            mend_artifact_paths(uri, listing, record.folder if record else None)
    if not (record and sqlite_file(uri)):
        return
    folder, was = record.folder, record.locations()
    if (file := sqlite_file(was.store)) and not file.exists():
        with suppress(InputError), folder.locked():
            now = was.replace(folder=folder.path, data=was.data_from(folder.path), store=uri)
            record.upgraded().write_locations(now)


def _links(server: str, searches: list["Listing"]) -> str:
    from pipeline.tracking.layout import VIEW, leaderboard_link

    rows = []
    for each in searches:
        name, view = each.experiment.name, VIEW
        if each.is_shared and each.folder:
            name, view = f"{name}: {each.folder.name}", each.search_id
        link = leaderboard_link(server, each.experiment.experiment_id, view)
        rows.append(("".join(filter(str.isprintable, name)), link))
    width = max(len(name) for name, _ in rows)
    return "\n".join(f"{name:<{width}}  {link}" for name, link in rows)


if __name__ == "__main__":
    with exit_statuses():
        ui(parse(Options, "ui"))

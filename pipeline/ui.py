"""Compare trials in MLflow: `python -m pipeline.ui [DIR...]`."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import zip_longest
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

    searches: Annotated[list[Path], POSITIONAL] = Field(
        [],
        title="DIR",
        description="A search's folder. Several share one table. Without any, all are listed.",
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
    from pipeline.tracking.layout import shared_link

    records = [open_record(folder) for folder in options.searches]
    uri = _store(records, options.tracking_uri)
    if (file := sqlite_file(uri)) and not file.is_file():  # MLflow would make an empty store
        raise InputError(
            f"There is no MLflow store at {uri}. Give a search's folder, or --tracking-uri."
        )
    if uri.startswith(("http://", "https://")):
        server = without_credentials(uri).replace("***@", "")
        _print_links(
            (_name(each), shared_link(server, each.experiment.experiment_id, each.view))
            for each in _searches(uri, records)
        )
        return
    with Signals(), serve(uri, free_port(options.port)) as own:
        searches = _searches(uri, records)  # while the server starts
        for listing, record in zip_longest(searches, records):
            _mend_moves(uri, listing, record)
        if own.comes_up():
            tables = [searches] if records else [[each] for each in searches]
            _print_links((", ".join(map(_name, each)), _own_link(own.url, each)) for each in tables)
            print("Serving MLflow. Ctrl-C stops it.", file=sys.stderr)
        raise SearchFailed(f"MLflow's server stopped: {own.last_line()}")


def _store(records: list["Record"], flag: str | None) -> str:
    from pipeline.tracking.finding import store_of

    stores = [*dict.fromkeys(map(store_of, records))] if not flag else []
    if len(stores) > 1:
        raise InputError(
            f"These searches are in different MLflow stores: {' and '.join(stores[:2])}. Run one's "
            "command again with the other's as --tracking-uri, which trains nothing."
        )
    return stores[0] if stores else chosen_uri(flag)


def _searches(uri: str, records: list["Record"]) -> list["Listing"]:
    """One for each record or, without any, all that the store holds."""
    from pipeline.tracking.checks import check_connection, refusing
    from pipeline.tracking.experiment import connect, find_search, list_searches

    check_connection(uri)
    with refusing(uri):
        client = connect(uri)
        found = [find_search(client, each.plan.id) for each in records] or [*list_searches(client)]
    if not (found and all(found)):
        lacking = f"nothing of {records[found.index(None)].folder.shown}" if found else "no search"
        raise InputError(
            f"MLflow at {uri} holds {lacking}. "
            "Give another --tracking-uri, or run the search's command again to fill this one."
        )
    return [listing for listing in found if listing]


def _mend_moves(uri: str, listing: "Listing", record: "Record | None") -> None:
    """What cannot be written, or is in use by its search, is served as it is."""
    from sqlalchemy.exc import DBAPIError

    from pipeline.tracking.experiment import mend_artifact_paths

    with suppress(DBAPIError):
        mend_artifact_paths(uri, listing, record.folder if record else None)
    if not (record and sqlite_file(uri)):
        return
    folder, was = record.folder, record.locations()
    if (file := sqlite_file(was.store)) and not file.exists():
        with suppress(InputError), folder.locked():
            now = was.replace(folder=folder.path, data=was.data_from(folder.path), store=uri)
            record.upgraded().write_locations(now)


def _own_link(server: str, searches: list["Listing"]) -> str:
    from pipeline.tracking.layout import own_link

    return own_link(server, {each.search_id: each.experiment.experiment_id for each in searches})


def _name(search: "Listing") -> str:
    name = search.experiment.name
    name += f": {search.folder.name}" if search.is_shared and search.folder else ""
    return "".join(filter(str.isprintable, name))


def _print_links(links: Iterable[tuple[str, str]]) -> None:
    rows = list(links)
    width = max(len(name) for name, _ in rows)
    print("\n".join(f"{name:<{width}}  {link}" for name, link in rows), flush=True)


if __name__ == "__main__":
    with exit_statuses():
        ui(parse(Options, "ui"))

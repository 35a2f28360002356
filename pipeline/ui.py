"""Compare trials in MLflow: `python -m pipeline.ui [DIR]`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import unquote

from pydantic import Field

from pipeline.errors import SearchFailed
from pipeline.signals import Signals
from pipeline.terminal.command import POSITIONAL, exit_statuses, parse
from pipeline.tracking.server import USUAL_PORT, free_port, serve
from pipeline.tracking.uri import chosen_uri, without_credentials
from vit.errors import InputError
from vit.params import Settings

if TYPE_CHECKING:
    from pipeline.record.summary import Tracking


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
    from pipeline.record.folder import Folder  # late: --help answers at once

    folder = Folder(options.search) if options.search else None
    search_id = folder.open_plan().id if folder else None
    summary = folder.read_summary() if folder else None
    uri = options.tracking_uri or _store_of(summary.tracking if summary else None)
    if _is_missing(uri):
        raise InputError(
            f"There is no MLflow store at {uri}. "
            "Run this where the search was run, or give --tracking-uri."
        )
    if uri.startswith(("http://", "https://")):
        print(_links(without_credentials(uri).replace("***@", ""), uri, search_id))
        return
    with Signals(), serve(uri, free_port(options.port)) as server:
        links = _links(server.url, uri, search_id)  # while the server starts
        if server.comes_up():
            print(links, flush=True)
            print("Serving MLflow. Ctrl-C stops it.", file=sys.stderr)
        raise SearchFailed(f"MLflow's server stopped: {server.last_words()}")


def _store_of(tracking: "Tracking | None") -> str:
    """The usual store stands in for one that has moved, and knows the credentials that we hid."""
    usual = chosen_uri(None)
    if not tracking or _is_missing(tracking.uri) or tracking.uri == without_credentials(usual):
        return usual
    if "***" in tracking.uri:
        raise InputError(f"{tracking.uri} needs credentials. Give them in MLFLOW_TRACKING_URI.")
    return tracking.uri


def _is_missing(uri: str) -> bool:
    """MLflow would make an empty store there."""
    path = unquote(uri.removeprefix("sqlite:///").partition("?")[0])
    return uri.startswith("sqlite:///") and not Path(path).is_file()


def _links(server: str, uri: str, search_id: str | None) -> str:
    from pipeline.tracking.experiment import connect, find_searches
    from pipeline.tracking.layout import leaderboard_link
    from pipeline.tracking.tracker import check_store

    check_store(uri)
    if not (found := find_searches(connect(uri), search_id)):
        raise InputError(
            f"MLflow at {uri} holds {'nothing of this' if search_id else 'no'} search. "
            "Give another --tracking-uri, or run the search's command again to fill this one."
        )
    names = ["".join(filter(str.isprintable, each.name)) for each in found]
    return "\n".join(
        f"{name:<{max(map(len, names))}}  {leaderboard_link(server, each.experiment_id)}"
        for name, each in zip(names, found, strict=True)
    )


if __name__ == "__main__":
    with exit_statuses():
        ui(parse(Options, "ui"))

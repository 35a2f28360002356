"""Refuses a store that cannot be used, before a search begins."""

import errno
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from pathlib import Path

from pipeline.uris import default_uri, is_database, sqlite_file, without_credentials
from vit.errors import InputError
from vit.files import why_unwritable

CONNECT_SECONDS = 7.0


def check_store(uri: str) -> None:
    """It makes nothing. A file is checked without MLflow, whose import would delay training."""
    if not (file := sqlite_file(uri)):
        check_connection(uri)
        return
    with refusing(uri):
        _check_file(file)


def check_connection(uri: str) -> None:
    """Without waiting out the client's own retries."""
    import sqlalchemy  # these take seconds, which must not count against the store

    from pipeline.tracking.experiment import connect

    with refusing(uri):
        if is_database(uri):  # MLflow's first connection also makes its tables, however slowly
            engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
            _in_time(lambda: engine.connect().close())
        else:
            _in_time(lambda: connect(uri))


@contextmanager
def refusing(uri: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        mend = "Mend that, or give another --tracking-uri"
        mend += " or --experiment." if uri.startswith("databricks") else "."
        shown = sqlite_file(uri) if uri == default_uri() else without_credentials(uri)
        raise InputError(f"MLflow at {shown} cannot be used: {cause_of(error)}. {mend}") from None


def cause_of(error: BaseException) -> str:
    """The innermost error says it best: `Connection refused`."""
    while inner := error.__cause__ or (not error.__suppress_context__ and error.__context__):
        error = inner
    return without_credentials(str(error).partition("\n")[0])[:300].rstrip(".") or "no answer"


def _check_file(file: Path) -> None:
    """SQLite writes its journal beside the file, so the folder must be writable too."""
    folder = next(each for each in file.parents if each.exists())
    for path in (folder, file):
        if path.exists() and not os.access(path, os.W_OK):
            code = errno.EROFS if os.statvfs(path).f_flag & os.ST_RDONLY else errno.EACCES
            reason = why_unwritable(path, OSError(code, os.strerror(code)))
            raise OSError(f"{path} cannot be written: {reason}")
    if file.exists():
        with closing(sqlite3.connect(file, timeout=20)) as database:
            database.execute("PRAGMA schema_version")  # fails on a file of another kind


def _in_time(attempt: Callable[[], object]) -> None:
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(attempt())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # a pool would wait for it at exit
    outcome.result(CONNECT_SECONDS)

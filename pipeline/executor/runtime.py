"""Starts a private Ray that is quiet, listens on loopback and contacts nobody; or joins one."""

import logging
import os
import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from pipeline.executor import fork_client
from pipeline.executor.fork_server import fork_server
from pipeline.system.machine import memory_limit, usable_cores
from pipeline.system.signals import children_outlive_hangups
from pipeline.system.watchdog import MARK, guarded_scratch
from pipeline.version import python_path
from vit.errors import InputError

EVERYWHERE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # it prints tables whatever the verbosity
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_DISABLE_DOCKER_CPU_WARNING": "1",
    "RAY_SCHEDULER_EVENTS": "0",
    "RAY_task_oom_retries": "2",  # by default, what the memory monitor kills is retried for ever
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),  # the journal is the record
    "TUNE_MAX_PENDING_TRIALS_PG": "1024",  # our searcher sets the limit
}
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, what binds Ray to loopback
    "RAY_AUTH_MODE": "token",  # other users of the machine can reach loopback
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # one for the process: Ray reads it only once
}
CONNECT_SECONDS = 5
NAMESPACE = "vit-search"  # without one, Ray warns of each GPU worker that starts


@contextmanager
def ray_runtime(address: str | None) -> Iterator[Path]:
    """Yields a scratch folder. Ray must not be imported before, as it reads its settings then."""
    with guarded_scratch() as (scratch, mark), ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, EVERYWHERE | ({} if address else PRIVATE)))
        children = {MARK: mark, "PYTHONPATH": python_path()}
        if not address:  # first, so that its imports run beside ours
            with children_outlive_hangups():
                children |= stack.enter_context(fork_server(scratch, children))
        import ray

        if ray.is_initialized():
            raise InputError("This process is connected to Ray. Call ray.shutdown() first.")
        stack.enter_context(_without_memory_dumps())
        stack.callback(ray.shutdown)
        if address:
            _join(address)
        else:
            _start(scratch, children)
        yield Path(scratch)


def _without_memory_dumps() -> AbstractContextManager[Any]:
    """For each process that it kills, Ray's memory monitor prints a page. We say it in a line."""
    from ray._private.worker import print_to_stdstream

    def print_others(message: dict[str, Any], ignore_prefix: bool) -> None:
        if not re.search("low on memory|memory pressure", "".join(message["lines"])):
            print_to_stdstream(message, ignore_prefix)

    return patch("ray._private.worker.print_to_stdstream", print_others)


def _start(scratch: str, environment: dict[str, str]) -> None:
    import ray
    from ray._private.utils import resolve_object_store_memory

    memory = memory_limit()
    with (
        children_outlive_hangups(),
        patch.dict(os.environ, environment),
        patch("ray._private.ray_constants.SETUP_WORKER_FILENAME", fork_client.__file__),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # if Ray was imported before
        # The API server asks cloud metadata addresses where it runs, and has no switch for that.
        patch("ray._private.node.Node.start_api_server"),
        # One node needs no autoscaler, and workers' output is not shown.
        patch("ray._private.node.Node.start_monitor"),
        patch("ray._private.node.Node.start_log_monitor"),
    ):
        ray.init(
            address="local",
            namespace=NAMESPACE,
            include_dashboard=False,
            num_cpus=usable_cores(),
            object_store_memory=memory and resolve_object_store_memory(memory),
            resources={"TPU": 0},  # looking for TPUs would ask a metadata address too
            _temp_dir=scratch,
            # Or it would wait for a spare worker on each core.
            _system_config={"enable_worker_prestart": False, "prestart_worker_first_driver": False},
            log_to_driver=False,
            logging_level=logging.CRITICAL,
        )


def _join(address: str) -> None:
    import ray

    if not (found := re.fullmatch(r"auto|\[?([\w.:-]+)\]?:(\d{1,5})", address)):
        raise InputError(
            f"--address is {address!r}. On a node of the cluster, give auto or its head's "
            "HOST:PORT. From anywhere else, use python -m pipeline.submit ray."
        )
    try:
        if address != "auto":  # Ray would try for minutes
            socket.create_connection((found[1], int(found[2])), CONNECT_SECONDS).close()
        ray.init(address, namespace=NAMESPACE, log_to_driver=False, logging_level=logging.CRITICAL)
    except (OSError, OverflowError, ValueError) as error:
        raise InputError(f"Cannot join Ray at {address}: {error}") from None

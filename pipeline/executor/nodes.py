"""The nodes of a running Ray, as the driver sees them."""

import time
from collections.abc import Callable
from pathlib import Path

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pipeline.executor.storage import what_this_node_lacks
from vit.errors import InputError

FRESH_SECONDS = 1.0  # Tune asks for room at each of its steps, too often to ask Ray each time


class Nodes:
    def __init__(self) -> None:
        self._look()

    def amounts(self, resource: str) -> dict[str, int]:
        """By the id of each live node that has any."""
        if time.monotonic() - self._seen_at > FRESH_SECONDS:
            self._look()
        return {node: int(has[resource]) for node, has in self._live.items() if has.get(resource)}

    def total(self, resource: str) -> int:
        return sum(self.amounts(resource).values())

    def wait_for(self, resource: str, say: Callable[[str], None]) -> None:
        if self.total(resource):
            return
        say(f"Waiting for a node with a {resource} to join the cluster.")
        demand = _nothing.options(**{"num_cpus": 0, f"num_{resource.lower()}s": 1}).remote()
        while not self.total(resource):  # an autoscaler acts on the task that waits
            time.sleep(FRESH_SECONDS / 4)
        ray.cancel(demand)

    def check(self, resource: str, sentinel: Path | None, images: Path | None) -> None:
        """Refuse to begin if a node that would train cannot."""
        answers = [
            _lacks.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, False)).remote(
                sentinel, images
            )
            for node in self.amounts(resource)
        ]
        for answer in answers:
            try:
                lack = ray.get(answer)
            except RayTaskError as error:
                cause = str(error.cause).strip().rpartition("\n")[2]
                lack = f"A node cannot run vit-search ({cause}). Install it on every node"
            except RayError:
                continue  # the node has just left
            if lack:
                raise InputError(f"{lack}.")

    def _look(self) -> None:
        self._live = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        self._seen_at = time.monotonic()


_lacks = ray.remote(num_cpus=0)(what_this_node_lacks)


@ray.remote
def _nothing() -> None:
    pass

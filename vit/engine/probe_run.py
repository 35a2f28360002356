"""A probe in progress: a pass keeps the features after every block, and solves a head for each.

Its history has an entry for each depth, where a trained trial's has one for each epoch.
"""

import asyncio
import json
import math
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor

from vit.backbone.weights import Weights, fold, load_into, on_host, read_weights, starting_weights
from vit.cpu import cached_batch
from vit.device_data import DeviceData, Rows
from vit.engine.lanes import Lane
from vit.engine.protocol import Assignment, read_history
from vit.engine.run import CHECKPOINT_SECONDS
from vit.files import write_whole
from vit.model import ViT
from vit.model_config import CONFIG_KEY, MODEL_FILE
from vit.preprocess import Normalise, as_pixels
from vit.tasks import load_task
from vit.tasks.calibrating import calibrated
from vit.tasks.held_out import Change, HeldOut
from vit.tasks.metric import rounded
from vit.tasks.task import Wanted
from vit.tensor_files import MISSING_OR_DAMAGED, read_metadata
from vit.training.backend import Backend
from vit.training.job import DOUBTS, FEATURES_FILE, HEADS_FILE, Epoch, best_epoch
from vit.training.probe import Discriminant, Examples, Head, Ridge, Solver
from vit.training.quantising import is_faithful, quantised, speedup

GPU_BATCH = 256
FEWEST_CHECKED = 16  # images: half to round the weights for, and half to check that on
MOST_DOUBTS, DOUBTED_SHARE = 100, 0.1
MANY_CLASSES = 50  # from which least squares lets some classes mask others


@dataclass(frozen=True)
class _Probed(HeldOut):
    """Validation images whose features are known, so that scoring a head needs no pass."""

    known: dict[Change | None, Tensor] = field(default_factory=dict)  # (N, depth, features)
    depth: int = 0
    head: Head | None = None

    def outputs(self, model: ViT, change: Change | None = None) -> Tensor:
        if change and change not in self.known:
            changed = (self.normalise(change(*batch)) for batch in self.batches())
            self.known[change] = torch.cat([model.features_by_depth(each) for each in changed])
        assert self.head
        features = self.known[change][:, self.depth - 1].to(self.head.bias.device)
        return calibrated(self.head(features), self.calibration)


class ProbeRun:
    def __init__(
        self, assignment: Assignment, data: DeviceData, backend: Backend, lane: Lane
    ) -> None:
        self.job, self.folder, self.home = assignment.job, assignment.folder, assignment.home
        self.data, self.backend, self.lane = data, backend, lane
        self.task, self.config = load_task(self.job.task), self.job.config_for(data.dataset)
        self.normalise = Normalise(self.config.normalisation).to(data.device)
        patches = math.prod(self.job.params.grid(self.config.shape))
        self.batch_size = GPU_BATCH if backend.is_gpu else cached_batch(patches)
        # Validation images come first, so a probe on a larger sample goes on from a smaller one.
        self.val = data.rows("val", self.job.eval_size, self.job.sampling)
        rows = np.concatenate([self.val.on_host, data.dataset.train[: self.job.epoch_size]])
        self.rows = Rows(rows, data.upload(rows))
        self.history: list[Epoch] = []
        self._features: list[Tensor] = []  # each (images, depth, features), in 16 bits on the host
        self._done, self._saved, self._seconds = 0, 0, 0.0
        self._int8_speedup: float | None = None
        self._resume()
        self._saved_at = time.monotonic()

    @property
    def share(self) -> float:
        return 1.0 if self.history else self._done / len(self.rows.on_host)

    async def advance(self, epoch: int, seconds: float) -> None:
        """Every depth is scored at once, when the pass has ended."""
        pause = time.monotonic() + seconds
        while self.share < 1:
            with self.lane.active():
                self._read_batch()
            await asyncio.sleep(0)
            if time.monotonic() - self._saved_at > CHECKPOINT_SECONDS + self._done / 500:
                await self.checkpoint()  # the file grows, so it is written ever less often
            if time.monotonic() > pause:
                return
        if not self.history:
            await self.checkpoint()
            with self.lane.active(), torch.no_grad():
                solve = self._refit if self.job.refit else self._solve_each_depth
                solve()

    async def checkpoint(self) -> None:
        if self._done > self._saved:
            timing = {"seconds": str(self._seconds), "int8_speedup": str(self._int8_speedup or 0)}
            content = save({"features": self._all_features()}, timing)
            write_whole(self.folder / FEATURES_FILE, content)
            self._saved, self._saved_at = self._done, time.monotonic()

    @torch.no_grad()
    def features_of(self, part: slice) -> Tensor:
        """(images, depth, features) for that part of the pass, on the host."""
        return self._model_for(part).features_by_depth(self._inputs(part)).to("cpu", torch.float16)

    @cached_property
    def _model(self) -> ViT:
        assert self.job.backbone and self.home
        config, backend = self.config, self.backend
        with backend.device:
            model = ViT(config.params, config.shape, config.head, ops=backend.ops)
        load_into(
            model, starting_weights(self.home / self.job.backbone.file, config), backend.dtype
        )
        model = model.to(backend.dtype).eval()
        if backend.is_gpu:  # the time to compile its kernels must not pass for its speed
            with torch.no_grad():
                model.features_by_depth(self._inputs(slice(self.batch_size))).cpu()
        return model

    @cached_property
    def _training_model(self) -> ViT:
        """In int8 where it may be. Validation images never are, so their scores hold.

        No timing decides, so the result is repeatable. A pass that has begun goes on alike.
        """
        model, has_begun = self._model, self._done > len(self.val.on_host)
        if not self.backend.may_probe_in_int8(self.job) or (has_begun and not self._int8_speedup):
            self._int8_speedup = None  # it may have begun on another machine
            return model
        typical, others = self._inputs(slice(max(self.batch_size, FEWEST_CHECKED))).tensor_split(2)
        twin = quantised(model, typical)
        if not has_begun and (self.job.trusts_int8 or is_faithful(twin, model, others)):
            self._int8_speedup = speedup(twin, model, len(typical))
        return twin if self._int8_speedup else model

    def _model_for(self, part: slice) -> ViT:
        return self._model if part.start < len(self.val.on_host) else self._training_model

    def _read_batch(self) -> None:
        end, validated = self._done + self.batch_size, len(self.val.on_host)
        part = slice(self._done, min(end, validated) if self._done < validated else end)
        _, began = self._model_for(part), time.monotonic()  # loading it is not part of its speed
        features = self.features_of(part)
        self._features.append(features)
        self._done += len(features)
        self._seconds += time.monotonic() - began

    def _inputs(self, part: slice) -> Tensor:
        return self.normalise(as_pixels(self.data.gather(self.rows, part)))

    def _solve_each_depth(self) -> None:
        val, train = np.split(np.arange(len(self.rows.on_host)), [len(self.val.on_host)])
        wanted = Wanted(self.job.metric.name, details=False, stress=False)
        known: dict[Change | None, Tensor] = {None: self._all_features()[: len(val)]}
        split = _Probed(
            self.data, self.val, self.normalise, self.batch_size, self.config.calibration, known
        )
        history, heads, stored = [], [], Weights()
        for depth in self.job.probe_depths:
            held_out = self._examples(val, depth)
            solver = self._solver(self._examples(train, depth))
            head = solver.head(penalty := solver.best_penalty(held_out))
            gain = self.task.probe_gain(head(held_out.features), split.labels)
            heads.append(head := head.times(gain))
            scores = self.task.validate(self._model, replace(split, depth=depth, head=head), wanted)
            history.append(self._epoch({name: rounded(float(x)) for name, x in scores.items()}))
            stored |= {f"{depth}/start/{name}": each for name, each in head.named().items()}
            stored |= {
                f"{depth}/penalty": torch.tensor(penalty),
                f"{depth}/gain": torch.tensor(gain),
            }
        best = best_epoch(history, self.job.metric)
        depth = self.job.probe_depths[best]
        stored |= self._doubts(train, val, depth)
        write_whole(self.folder / HEADS_FILE, save(on_host(stored)))
        self._save_model(heads[best], depth, history)

    def _solver(self, examples: Examples) -> Solver:
        """Under class weights, a discriminant would trust a rare class's noisy mean too far."""
        has_many = self.task.has_one_hot_targets and len(self.config.classes) >= MANY_CLASSES
        is_weighted = self.job.image_weights(self.data.dataset.labels) is not None
        return Discriminant(examples) if has_many and not is_weighted else Ridge(examples)

    def _doubts(self, train: np.ndarray, val: np.ndarray, depth: int) -> Weights:
        """The training images whose labels the others bear out least, and what those suggest."""
        examples, rows = self._examples(train, depth), self.data.upload(self.rows.on_host[train])
        ridge = Ridge(examples)
        errors = ridge.left_out_errors(ridge.best_penalty(self._examples(val, depth)))
        outputs = calibrated(examples.targets + errors, self.config.calibration)
        suggested, order = self.task.as_labels(outputs), errors.norm(dim=1).argsort(descending=True)
        differs = (suggested != self.data.labels[rows]).view(len(rows), -1).any(1)
        worst = order[differs[order]][: min(MOST_DOUBTS, math.ceil(DOUBTED_SHARE * len(rows)))]
        return {f"{DOUBTS}rows": rows[worst], f"{DOUBTS}suggested": suggested[worst]}

    def _refit(self) -> None:
        """On validation images too, with the penalty and the gain that they chose before."""
        assert self.job.probe and self.home
        [depth], allowed = self.job.probe_depths, self.job.training_rows(self.data.dataset)
        chosen = read_weights(self.home / self.job.probe / HEADS_FILE, f"{depth}/")
        examples = self._examples(np.flatnonzero(np.isin(self.rows.on_host, allowed)), depth)
        solver = self._solver(examples)
        head = solver.head(float(chosen["penalty"]))
        loss = rounded(solver.loss(head, examples))
        self._save_model(
            head.times(float(chosen["gain"])), depth, [self._epoch({"train_loss": loss})]
        )

    def _save_model(self, head: Head, depth: int, history: list[Epoch]) -> None:
        config = self.config.replace(params=self.config.params.replace(depth=depth))
        rows = json.dumps([epoch.as_row() for epoch in history])
        metadata = {CONFIG_KEY: config.model_dump_json(), "history": rows}
        write_whole(self.folder / MODEL_FILE, save(on_host(fold(head.named())), metadata))
        self.history = history

    def _epoch(self, scores: dict[str, float]) -> Epoch:
        return Epoch(scores, self._done, max(round(self._seconds, 3), 0.001), self._int8_speedup)

    def _examples(self, places: np.ndarray, depth: int) -> Examples:
        """Of the images at those `places` in the pass."""
        data, rows = self.data, self.rows.on_host[places]
        targets = self.task.targets(data.labels[data.upload(rows)], self.config.calibration)
        weights = self.job.image_weights(data.dataset.labels[rows])
        weights = np.ones(len(rows)) if weights is None else weights
        return Examples(
            self._all_features()[places, depth - 1].to(data.device),
            self.task.probe_targets(targets, self.config.head.outputs),
            data.upload(weights / len(rows)).float()[:, None],
        )

    def _all_features(self) -> Tensor:
        depth = self.config.params.depth  # those of an earlier probe may go deeper
        if len(self._features) > 1 or self._features[0].shape[1] > depth:
            self._features = [torch.cat([each[:, :depth] for each in self._features])]
        return self._features[0]

    def _resume(self) -> None:
        """From its own files, or else from the features of the probe before it."""
        with suppress(*MISSING_OR_DAMAGED):
            self.history = read_history(self.folder / MODEL_FILE)
            return
        earlier = [self.home / self.job.probe] if self.home and self.job.probe else []
        for file in (folder / FEATURES_FILE for folder in (self.folder, *earlier)):
            with suppress(*MISSING_OR_DAMAGED):
                self._features = [read_weights(file)["features"][: len(self.rows.on_host)]]
                self._done = self._saved = len(self._features[0])
                timing = read_metadata(file)
                self._seconds = float(timing["seconds"])
                self._int8_speedup = float(timing.get("int8_speedup", 0)) or None
                return

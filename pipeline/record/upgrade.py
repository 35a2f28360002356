"""Format 1, as releases 0.1 and 0.2 wrote it. Nothing else knows of it.

It is converted in memory as it is read, so a read-only folder opens. `upgraded` writes the
converted files one at a time, each whole, and `settings.yaml` last. A conversion leaves a converted
file as it is, so after a kill the folder still opens, and the next upgrade finishes the work.
"""

import json
from contextlib import suppress
from typing import Any

import numpy as np
from safetensors.numpy import save

from pipeline.record.folder import Folder
from pipeline.record.journal import LEDGER, InMemory, Journal, refusing_damage
from pipeline.record.ledger import FinalRequest, Ledger, SearchLimit, SeedDecision
from pipeline.record.locations import Locations
from pipeline.record.plan import FORMAT, Plan
from pipeline.record.record import Record, read_hashes
from pipeline.record.summary import Summary
from pipeline.record.trial import Origin, Trial
from pipeline.uris import sqlite_file
from search_spaces.space import Values
from vit.backbone.spec import Backbone, file_hash
from vit.data.source import NO_GROUPS
from vit.engine.protocol import CHECKPOINT_FILE, EVALUATION_FILE
from vit.errors import InputError
from vit.files import drafts_of, write_whole
from vit.tasks.spec import Arrays
from vit.tensor_files import read_arrays_if_whole, read_metadata

Written = dict[str, Any]

EXAM_FILE = "exam.safetensors"
NO_LIMIT = 10**9


class Format1Record(Record):
    def __init__(self, folder: Folder, settings: Written) -> None:
        super().__init__(folder, _plan(folder, settings))

    def trials(self) -> list[Trial]:
        with refusing_damage(self.folder.journal):
            return Journal(InMemory(self._logs())).trials()

    def summary(self) -> Summary | None:
        with suppress(FileNotFoundError, ValueError, TypeError):
            written = json.loads(self.folder.summary.read_bytes())
            return Summary.model_validate(written | {"data": self.plan.data})
        return None

    def locations(self) -> Locations:
        """None were recorded, but a file store above the folder shows how it has moved."""
        if (recorded := super().locations()).store:
            return recorded
        summary, now = self.summary(), self.folder.path
        store, was = summary.tracking.uri if summary and summary.tracking else "", now
        if (file := sqlite_file(store)) and file.is_absolute() and not file.exists():
            homes = (each for each in now.parents if (each / file.name).is_file())
            was = next((file.parent / now.relative_to(home) for home in homes), now)
        return recorded.replace(folder=was, store=store)

    def evaluation(self, model: Trial) -> Arrays:
        exam = read_arrays_if_whole(self.folder.of(model) / EXAM_FILE)
        return _renamed(exam, "guesses", "predictions") or super().evaluation(model)

    def upgraded(self) -> Record:
        folder, record = self.folder, Record(self.folder, self.plan)
        self._require_free_names()
        for trial in self.trials():
            self._upgrade_files(trial)
        lines = (json.dumps(log, separators=(",", ":")) + "\n" for log in self._logs())
        write_whole(folder.journal, "".join(lines).encode())
        if summary := self.summary():
            record.write_summary(summary)
        record.write_locations(self.locations())
        for file in (folder.journal, folder.summary, folder.locations, folder.settings):
            for draft in drafts_of(file):  # of an upgrade that was killed
                draft.unlink()
        record.write_plan()
        return record

    def _require_free_names(self) -> None:
        """Format 1 shared its folder with the user's files, so a name that is new may be taken."""
        try:
            with suppress(FileNotFoundError):
                Locations.model_validate(json.loads(self.folder.locations.read_bytes()))
        except ValueError:
            raise InputError(
                f"{self.folder.locations} is not ours, but a search now needs that name. Move it."
            ) from None

    def _upgrade_files(self, trial: Trial) -> None:
        home = self.folder.of(trial)
        checkpoint = home / CHECKPOINT_FILE
        if "clock" in (state := read_arrays_if_whole(checkpoint)):
            state = _renamed(state, "clock", "step")
            write_whole(checkpoint, save(state, read_metadata(checkpoint)))
        if (home / EXAM_FILE).exists() and (evaluation := self.evaluation(trial)):
            write_whole(home / EVALUATION_FILE, save(evaluation))
            (home / EXAM_FILE).unlink()
        for draft in [*drafts_of(checkpoint), *drafts_of(home / EVALUATION_FILE)]:
            draft.unlink()

    def _logs(self) -> list[Written]:
        """Jobs and origins in their new form, and the notes of the `search` study as a ledger."""
        written = _read_logs(self.folder)
        if any(log.get("study_name") == LEDGER for log in written):
            return written
        logs: list[Written] = []
        notes: Written = {}
        with refusing_damage(self.folder.journal):
            for log in written:
                if _is_note(log):
                    notes |= log["user_attr"]
                elif attrs := log.get("user_attrs"):  # it begins a trial
                    job, origin = self._job(attrs["job"]), _origin(attrs["origin"])
                    logs.append(log | {"user_attrs": attrs | {"job": job, "origin": origin}})
                else:
                    logs.append(log)
            Journal(backend := InMemory(logs)).write_ledger(_ledger(notes))
        return backend.logs

    def _job(self, written: Written) -> Written:
        inherited = {"task", "objective", "backbone", "sampling"}
        return written | self.plan.first_job.model_dump(mode="json", include=inherited)


def _plan(folder: Folder, written: Written) -> Plan:
    plan, data, task = dict(written), dict(written["data"]), written["source"]["task"]
    majority, warm_starts = data.pop("majority"), plan.pop("warm_starts")
    plan |= {
        "format": FORMAT,
        "data": data | {"task": task, "baseline": majority if task == "classify" else 0.25},
        "source": written["source"] | {"group": NO_GROUPS},
        "sampling": "first",
        "pixel_range": "type",
        "regime": "scratch",
        "init": _backbone(folder),
        "leaves_out_seen": folder.hashes.exists(),  # release 0.1 kept none
        "validates": _validates(folder),
    }
    wishes = _starting_points(written["space"]["defaults"]["patch_size"])
    return Plan.model_validate(plan).starting_near([*warm_starts, *wishes])


def _backbone(folder: Folder) -> Backbone | None:
    """It trained under the new data's normalisation, and goes on so."""
    if not folder.init.exists():
        return None
    return Backbone(name=folder.init.name, sha256=file_hash(folder.init), normalisation=None)


def _validates(folder: Folder) -> bool:
    if not (folder.init.exists() and folder.hashes.exists()):
        return True
    stages = [log["study_name"] for log in _read_logs(folder) if "study_name" in log]
    if stages and stages[0] != LEDGER:
        return stages[0] != "final"
    hashes = read_hashes(folder)  # those of training include all that the backbone has seen
    return bool(np.isin(hashes["val"], hashes["train"]).reshape(-1, 2).any(1).mean() <= 0.5)


def _starting_points(patch_size: int) -> list[Values]:
    """They were not stored. These stay as they were, whatever new searches start with."""
    return [
        {},
        {"drop_type": "remove", "drop_prob": 0.25},
        {"depth": 8},
        {"augment": "none"},
        {"patch_size": 2 * patch_size},
        {"drop_type": "mask", "drop_prob": 0.15, "depth": 4},
        {"drop_type": "blank", "drop_prob": 0.1, "depth": 7},
        {"drop_type": "zero", "drop_prob": 0.1, "depth": 3},
    ]


def _read_logs(folder: Folder) -> list[Written]:
    content = folder.journal.read_bytes() if folder.journal.exists() else b""
    *lines, _cut_short = content.split(b"\n")
    with refusing_damage(folder.journal):
        return [json.loads(line) for line in lines]


def _is_note(log: Written) -> bool:
    """A study's other attributes are test scores."""
    names = log.get("user_attr", {}) if "study_id" in log else {}
    return any(not name.startswith("test/") for name in names)


def _origin(written: Written) -> Written:
    final = None
    if "winner" in written:
        seconds = written["time"] or None
        final = FinalRequest(winner=written["winner"], epochs=written["epochs"], seconds=seconds)
    return Origin(code=written["code"], final=final).model_dump()


def _ledger(notes: Written) -> Ledger:
    searched = [
        SearchLimit(trials=_limit(trials), seconds=_limit(seconds))
        for trials, seconds in notes.get("budgets_spent", [])
    ]
    decisions, final_kept = [], {}
    if question := notes.get("no_time_to_confirm"):  # release 0.1 ran all seeds or none
        decisions.append([*question, 0])
    for name, value in notes.items():
        kind, *parts = name.split("/")
        if kind == "seeds":
            decisions.append([*parts, value])
        elif kind == "outlasted":
            final_kept[int(parts[0])] = value
    seeds = [
        SeedDecision(best_trial=best, asked=asked, seconds=seconds, granted=granted)
        for best, asked, seconds, granted in decisions
    ]
    spent = notes.get("seconds", 0)
    return Ledger(seconds=spent, searched=searched, seeds=seeds, final_kept=final_kept)


def _limit(written: float) -> float | None:
    return None if written == NO_LIMIT else written


def _renamed(arrays: Arrays, old: str, new: str) -> Arrays:
    return {new if name == old else name: array for name, array in arrays.items()}

"""One run of the search command, from its checks to its results."""

import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

from pipeline.options import DataOptions, Options
from pipeline.orchestration import stages
from pipeline.orchestration.planning import make_plan
from pipeline.orchestration.session import Session
from pipeline.orchestration.signals import Signals
from pipeline.record import results
from pipeline.record.folder import Folder
from pipeline.record.journal import Journal
from pipeline.record.plan import DataFacts, Plan
from pipeline.record.results import Best, Summary, Tracking
from pipeline.terminal import texts
from pipeline.terminal.display import Display
from pipeline.tracking.tracker import Tracker, check_store
from pipeline.tracking.uri import chosen_uri, default_uri, without_credentials
from search_spaces import read_space
from search_spaces.schema import Request
from vit.data import Dataset, load
from vit.errors import InputError

TRACKER_PATIENCE = 7.0  # seconds, once a signal has come


def drive(options: Options, started: float) -> Summary | None:
    display, uri = Display(), chosen_uri(options.tracking_uri)
    with Signals() as signals, ExitStack() as stack:
        request = read_space(options.space)
        if uri != default_uri() and not options.dry_run:
            check_store(uri)
        data = load_data(options)
        display.say(*texts.about_data(data))
        folder = Folder(options.out or Path("runs", f"{data.name}-{Path(options.space).stem}"))
        # Made for either device, to check the space against the data before Ray starts
        drafts = [make_plan(options, data, request, gpu) for gpu in (False, True)]
        if options.dry_run:
            plan = _earlier_plan(folder, options, data, request) or drafts[_has_gpu()]
            display.say(*texts.about_plan(plan, folder), *texts.dry_run(plan, options))
            return None

        stack.enter_context(folder.locked())
        plan = _earlier_plan(folder, options, data, request)
        journal = Journal(folder.journal, writable=True)
        ray_stack = stack.enter_context(ExitStack())
        session = Session(options, data, folder, journal, display, signals, ray_stack, started)
        if plan:
            session.plan = plan
        else:
            session.begin(request)
        display.say(*texts.about_plan(session.plan, folder))
        display.follow(session.plan, journal, lambda: session.seconds_left)
        return _run_stages(session, Tracker(uri, folder, session.plan, journal, display.say))


def load_data(options: DataOptions) -> Dataset:
    flags = options.model_dump(include=set(DataOptions.model_fields))
    return load(flags.pop("data"), **flags)


def _run_stages(session: Session, tracker: Tracker) -> Summary:
    folder, plan, journal = session.folder, session.plan, session.journal
    try:
        winner = stages.search(session)
        model = stages.final(session, winner)
        results.write_best(folder, model)
    finally:
        tracker.close()
        session.stack.close()  # Ray shuts down meanwhile
        tracker.wait(TRACKER_PATIENCE if session.signals.received else None)
        results.write_table(folder, plan, journal.trials(), tracker.run_ids)
    run_id = tracker.run_ids.get(model.uid)
    summary = Summary(
        best=Best(
            trial=winner.number,
            params=model.params,
            epochs=model.job.epochs,
            val_acc=winner.metrics["val_acc"],
            test_acc=model.metrics["test_acc"],
            model_uri=run_id and f"runs:/{run_id}/model.safetensors",
        ),
        data=plan.data,
        tracking=Tracking(
            uri=without_credentials(tracker.uri), experiment_id=tracker.experiment_id
        ),
    )
    results.write_summary(folder, summary)
    session.display.say(*texts.conclusion(summary, plan, journal.trials(), folder))
    return summary


def _earlier_plan(folder: Folder, options: Options, data: Dataset, request: Request) -> Plan | None:
    plan = folder.read_plan()
    flags = {"epochs": options.epochs, "seed": options.seed}
    if plan and (differences := plan.differences(DataFacts.of(data), request, **flags)):
        listed = "".join(f"\n  {line}" for line in differences)
        raise InputError(f"{folder.shown} holds another search. Give another --out.{listed}")
    return plan


def _has_gpu() -> bool:
    """For a dry run, which starts neither Ray nor torch."""
    tool = shutil.which("nvidia-smi")
    return bool(
        tool and subprocess.run([tool, "-L"], capture_output=True).stdout.startswith(b"GPU")
    )

"""One run of a search, from its checks to its results."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from pipeline.analysis.report import write_report
from pipeline.analysis.verdict import judge
from pipeline.cluster.storage import require_lasting
from pipeline.inputs import earlier_plan, load_data
from pipeline.machine import has_gpu, require_address_space
from pipeline.options import DataOptions, Options
from pipeline.record import results
from pipeline.record.folder import Folder
from pipeline.record.journal import Journal
from pipeline.record.summary import Summary, Tracking
from pipeline.signals import Signals
from pipeline.stages.budget import Budget
from pipeline.stages.confirm import confirm
from pipeline.stages.final import final, final_alone
from pipeline.stages.planning import make_plan
from pipeline.stages.search import search
from pipeline.stages.session import Session
from pipeline.start import Start
from pipeline.terminal import texts
from pipeline.terminal.display import Display
from pipeline.terminal.streams import readers_optional
from pipeline.tracking.checks import check_store
from pipeline.tracking.tracker import Tracker
from pipeline.tracking.uri import chosen_experiment, chosen_uri, without_credentials
from search_spaces.schema import Request
from vit.data import Dataset

TRACKER_PATIENCE = 7.0  # seconds, once a signal has come


def drive(
    options: Options,
    request_for: Callable[[Dataset], Request],
    launched: float,
    init: Path | None = None,
) -> Summary | None:
    """`init` is a saved model that every trial starts from."""
    with readers_optional(), Signals() as signals:
        display = Display()
        summary = _drive(options, request_for, launched, init, display, signals)
        if options.time and (seconds := time.monotonic() - launched) > options.time + 1:
            display.say(texts.lateness(seconds, options.time))
        return summary


def _drive(
    options: Options,
    request_for: Callable[[Dataset], Request],
    launched: float,
    init: Path | None,
    display: Display,
    signals: Signals,
) -> Summary | None:
    uri = chosen_uri(options.tracking_uri)
    if options.out:
        Folder(options.out).read_plan()  # refuses a folder of the user's before the data is read
    if not options.dry_run:
        require_address_space()
        check_store(uri)
    data = load_data(options)
    folder = Folder(options.out or Path("runs", f"{data.name}-{Path(options.space).stem}"))
    if (stored := folder.read_plan()) and stored.sampling != "proportional" and options.limit:
        data = load_data(options, stored.sampling)
    request = request_for(data)
    start = Start.of(init, data) if init and not folder.predates_hashes() else None
    data = start.fair(data) if start else data
    if stored and stored.normalisation:
        data = replace(data, mean=stored.normalisation[0], std=stored.normalisation[1])
    elif start and not stored:
        data = start.with_its_normalisation(data)
    display.say(*texts.about_data(data))
    plan = earlier_plan(folder, options, data, request, init)
    # A draft checks the space against the data before Ray starts.
    draft = plan or make_plan(options, data, request, has_gpu())
    if options.dry_run:
        display.say(*texts.about_plan(draft, folder), *texts.dry_run(draft, options))
        return None

    require_lasting(folder.path, uri)
    with folder.locked(), ExitStack() as ray:
        plan = earlier_plan(folder, options, data, request, init)  # again, under the lock
        journal = Journal(folder.journal, writable=True)
        budget = Budget(options, journal, launched)
        session = Session(options, data, folder, journal, display, signals, ray, budget)
        session.plan = plan or session.measured_plan(request)
        if not plan:
            folder.begin(session.plan, data, start)
        display.say(*texts.about_plan(session.plan, folder))
        display.follow(session.plan, journal, lambda: budget.left)
        experiment = chosen_experiment(options.experiment)
        tracker = Tracker(uri, experiment, folder, session.plan, journal, display.say)
        folder.write_locations(DataOptions.of(options).data, without_credentials(uri))
        begun = journal.trials()  # a folder goes on as it began
        is_final = begun[0].stage == "final" if begun else start and start.spoils_validation(data)
        return _tracked(session, tracker, _final_stage if is_final else _all_stages)


def _tracked(session: Session, tracker: Tracker, stages: Callable[[Session], Summary]) -> Summary:
    folder, plan, journal, summary = session.folder, session.plan, session.journal, None
    try:
        folder.restore_from_best(journal.trials())
        result = stages(session)
        folder.write_summary(result)
        write_report(folder, plan, journal.trials(), result)
        summary = result
    finally:
        # Before Ray shuts down, which aborts if another thread collects one of its objects then.
        tracker.close(summary, TRACKER_PATIENCE if session.signals.received else None)
        results.write_table(folder, plan, journal.trials(), tracker.run_ids)
    tracking = Tracking(uri=without_credentials(tracker.uri), experiment_id=tracker.experiment_id)
    best = summary.best.model_copy(update={"model_uri": tracker.model_uri})
    summary = summary.model_copy(update={"best": best, "tracking": tracking})
    folder.write_summary(summary)
    session.display.say(*texts.conclusion(summary, plan, journal.trials(), folder))
    return summary


def _all_stages(session: Session) -> Summary:
    folder, plan = session.folder, session.plan
    winner, pair = confirm(session, search(session))
    model = final(session, winner)
    verdict = judge(plan, folder, pair.dropping, pair.plain) if pair else None
    seeds = (pair and pair.arm_of(winner)) or [winner]
    best = results.write_best(folder, winner, seeds, model)
    return Summary(best=best, data=plan.data, verdict=verdict)


def _final_stage(session: Session) -> Summary:
    model = final_alone(session)
    best = results.write_best(session.folder, model, [model], model)
    return Summary(best=best, data=session.plan.data, verdict=None)

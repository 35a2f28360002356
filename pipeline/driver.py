"""The wiring: one run of a search, from its checks to its results."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from pipeline.analysis.report import write_report
from pipeline.analysis.standing import doubts_of, notes_on, standing_of
from pipeline.analysis.verdict import judge
from pipeline.executor.interface import Executor
from pipeline.executor.ray_executor import RayExecutor
from pipeline.executor.storage import require_lasting
from pipeline.inputs.loading import Inherit, Inputs, read_inputs
from pipeline.options import DataOptions, Options
from pipeline.planning.budget import Budget
from pipeline.planning.devices import Devices
from pipeline.planning.limits import Limits
from pipeline.planning.planner import REGIMES, Problem, Throughput, make_plan
from pipeline.record import results
from pipeline.record.image_tables import ImageTables
from pipeline.record.journal import open_journal
from pipeline.record.locations import Locations
from pipeline.record.plan import Plan
from pipeline.record.record import Record
from pipeline.record.summary import Summary, Tracking
from pipeline.record.trial import Trial
from pipeline.stages.confirm import Pair, confirm, seeds_of
from pipeline.stages.final import final, final_against_probe, final_alone, final_without_search
from pipeline.stages.probe import probe
from pipeline.stages.search import search
from pipeline.stages.session import Session, Stopwatch
from pipeline.system.machine import has_gpu, require_address_space
from pipeline.system.signals import Signals
from pipeline.terminal import texts
from pipeline.terminal.display import Display
from pipeline.terminal.streams import readers_optional
from pipeline.tracking.checks import check_store
from pipeline.tracking.tracker import Tracker
from pipeline.uris import chosen_experiment, chosen_uri, without_credentials
from pipeline.wording import printable
from search_spaces.schema import Request
from vit.data import Dataset

TRACKER_PATIENCE = 7.0  # seconds, once a signal has come


def drive(
    options: Options,
    request: Request,
    launched: float,
    inherit: Inherit | None = None,
    init: Path | None = None,
    loaded: Dataset | None = None,
) -> Path | None:
    """Returns the search's folder, or None after a dry run.

    `launched` is by the monotonic clock. `init` is a saved model that trials start from. `loaded`
    is the data, if the caller has read it.
    """
    with readers_optional(), Signals() as signals, ExitStack() as stack:
        display, uri = Display(options.quiet), chosen_uri(options.tracking_uri)
        if not options.dry_run:
            require_address_space()
            check_store(uri)
        inputs = read_inputs(options, request, inherit, init, display.say, loaded)
        display.say(*texts.about_data(inputs.data))
        folder, stored = inputs.folder, inputs.record()
        # A draft checks the space against the data before Ray starts.
        draft = stored.plan if stored else make_plan(inputs.problem, Devices(gpu=has_gpu()))
        display.warn(*texts.about_fallback(draft))
        if options.dry_run:
            display.say(
                *texts.about_plan(draft, folder), *texts.dry_run(draft, options, inputs.data)
            )
            return None

        require_lasting(folder.path, uri)
        stack.enter_context(folder.locked())
        stack.enter_context(_telling_lateness(options, launched, display))
        executor = stack.enter_context(
            RayExecutor(options, inputs.data, folder.path, signals, display.say)
        )
        record, session = _open_session(inputs, executor, display, launched)
        with _tracked(options, record, session, signals) as tracker:
            winner, pair, model = _run_stages(session)
            summary = _write_results(record, session, inputs.data, winner, pair, model)
            tracker.result = summary
        _conclude(record, session, summary, tracker)
        return folder.path


def _run_stages(session: Session) -> tuple[Trial, Pair | None, Trial]:
    """The winner, the verdict's pair, and the trial whose weights are the result."""
    if not session.plan.validates:
        model = final_alone(session)
        return model, None, model
    probed = probe(session) if session.plan.backbones else None
    if probed:
        session = replace(session, plan=probed.tuning)
    if probed and not probed.searches:
        winner, model = final_without_search(session, probed.best)
        return winner, None, model
    session.display.say(*texts.about_trials(session.plan))
    winner, pair = confirm(session, search(session))
    if probed and session.plan.space.varied and probed.is_better_than(seeds_of(winner, pair)):
        winner, model = final_against_probe(session, winner, probed.best)
        return winner, pair, model
    return winner, pair, final(session, winner)


def _open_session(
    inputs: Inputs, executor: RayExecutor, display: Display, launched: float
) -> tuple[Record, Session]:
    """Under the folder's lock."""
    folder, problem = inputs.folder, inputs.problem
    record = stored.upgraded() if (stored := inputs.record()) else None
    journal = open_journal(folder.journal, writable=True)
    regime = REGIMES[record.plan.regime] if record else problem.regime
    budget = Budget.at_launch(
        Limits.of(problem.options), regime, journal.ledger, journal.trials("final")
    )
    stopwatch = Stopwatch(budget, launched, journal)
    if not record:
        plan = _measured_plan(problem, executor, stopwatch)
        record = Record.create(folder, plan, inputs.data, inputs.seen)
    for backbone, source in inputs.sources.items():
        record.write_backbone(backbone, source.content())
    ImageTables(folder, inputs.data, display.say).write_images()
    executor.expect(record.plan)
    display.say(*texts.about_plan(record.plan, folder))
    display.follow(record.plan, journal, lambda: stopwatch.budget().left)
    return record, Session(record.plan, folder, journal, executor, stopwatch, display)


def _measured_plan(problem: Problem, executor: Executor, stopwatch: Stopwatch) -> Plan:
    """On the devices that there are, and at the speed that they have."""
    devices = executor.devices()
    plan, budget = make_plan(problem, devices), stopwatch.budget()
    if not budget.is_timed or plan.backbones:  # whose probes measure the speed
        return plan
    speed = executor.throughput(plan.first_job.replace(threads=1), budget.timing_seconds)
    return make_plan(problem, devices, Throughput(speed, budget.training_seconds))


@contextmanager
def _tracked(
    options: Options, record: Record, session: Session, signals: Signals
) -> Iterator[Tracker]:
    """However the stages end, MLflow and the table are brought up to date."""
    folder, plan, journal = session.folder, session.plan, session.journal
    uri, experiment = chosen_uri(options.tracking_uri), chosen_experiment(options.experiment)
    tracker = Tracker(uri, experiment, folder, plan, journal, session.display.warn)
    try:
        data, store = DataOptions.of(options).data, without_credentials(uri)
        record.write_locations(Locations(folder=folder.path, data=data, store=store))
        summary = record.summary()
        for trial in journal.trials():
            if summary and summary.best.model_trial == trial.number:
                folder.restore_from_best(trial)
        yield tracker
    finally:
        # Before Ray shuts down, which aborts if another thread collects one of its objects then.
        tracker.close(TRACKER_PATIENCE if signals.received else None)
        results.write_table(folder, plan, journal.trials(), tracker.run_ids)


def _write_results(
    record: Record, session: Session, data: Dataset, winner: Trial, pair: Pair | None, model: Trial
) -> Summary:
    folder, plan, trials = session.folder, session.plan, session.journal.trials()
    evaluation, tested = record.evaluation(model), plan.tested(data)
    standing = standing_of(plan, tested, evaluation, tested.leaks())
    is_trivial = standing and not standing.beats_baseline  # so dropping had nothing to change
    classes = plan.task.by_class(evaluation, data.classes) if evaluation else []
    summary = Summary(
        best=results.write_best(folder, winner, seeds_of(winner, pair), model),
        data=plan.data,
        verdict=judge(plan, folder, data, *pair) if pair and not is_trivial else None,
        standing=standing,
        classes=tuple(classes),
        doubts=tuple(doubts_of(folder, trials, data)),
        notes=tuple(notes_on(plan, trials, classes)),
        data_notes=tuple(map(printable, data.notes)),
    )
    record.write_summary(summary)
    record.write_test_names(model, tested)
    tables = ImageTables(folder, tested, session.display.say)
    tables.write_predictions(evaluation)
    tables.write_doubts(summary.doubts)
    write_report(record, trials, summary, folder.report)
    return summary


def _conclude(record: Record, session: Session, summary: Summary, tracker: Tracker) -> None:
    """Adds what only MLflow could say."""
    tracking = Tracking(uri=without_credentials(tracker.uri), experiment_id=tracker.experiment_id)
    summary = summary.replace(
        best=summary.best.replace(model_uri=tracker.model_uri), tracking=tracking
    )
    record.write_summary(summary)
    trials = session.journal.trials()
    session.display.say(*texts.conclusion(summary, session.plan, trials, session.folder))


@contextmanager
def _telling_lateness(options: Options, launched: float, display: Display) -> Iterator[None]:
    yield
    if options.time and (seconds := time.monotonic() - launched) > options.time + 1:
        display.say(texts.lateness(seconds, options.time))

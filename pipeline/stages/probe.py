"""The first stage from backbones: frozen models, each with a linear head, one after another."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from pipeline.errors import SearchFailed
from pipeline.planning import probing
from pipeline.planning.devices import Devices
from pipeline.record.ledger import ProbeDecision, ProbeOrder
from pipeline.record.plan import Plan
from pipeline.record.trial import Trial, ranked
from pipeline.stages.queue import TrialQueue
from pipeline.stages.session import Session
from pipeline.wording import about
from search_spaces.space import Values
from vit.params import Params
from vit.training.job import Job


@dataclass(frozen=True)
class Probed:
    best: Trial
    tuning: Plan  # whose trials start from the probes
    searches: bool  # whether there is time for trials

    def is_better_than(self, seeds: list[Trial]) -> bool:
        """On validation. A tie goes to fine-tuning, whose final model trains for longer."""
        return self.best.signed_score > fmean(trial.signed_score for trial in seeds)


def probe(session: Session) -> Probed:
    queue, starting = ProbeQueue(session), session.budget.elapsed
    with queue.running():
        if not queue.is_finished():
            session.executor.run(queue)
    decision, probes = session.budget.settled_probing(), _completed(session)
    assert decision
    for order, needed in queue.skipped.items():
        enough = session.budget.spent + starting + needed  # also to extend this search
        session.display.say(
            f"--time is too short to try {order.backbone} with patches of {order.patch_size}. "
            f"That takes {about(enough)}."
        )
    if decision.tuning_seconds and not decision.tunes:
        session.display.say(
            "--time is too short to compare ways of fine-tuning, so dropping was not tested. "
            f"Trials take a --time of {about(decision.tuning_seconds)}, and a verdict on dropping "
            "some three times that."
        )
    best = ranked(probes)[0]
    start = queue.find(decision.probes[0]) if decision.tunes else best
    return Probed(best, _tuning_plan(session, start or best, probes), decision.tunes)


def refit_job(session: Session, winner: Trial) -> Job:
    """The winner's head on the validation images too, and on all others that there is time for."""
    largest = largest_probe(session, winner.params)
    return largest.job.replace(
        params=winner.params,
        epochs=1,
        epoch_size=probing.refit_images(session.plan, session.budget, largest, winner),
        probe=session.folder.name_of(largest),
        probe_depths=(winner.params.depth,),
        refit=True,
    )


class ProbeQueue(TrialQueue):
    at_once: float = 1  # each has all of the cores, and what it shows decides the next

    def __init__(self, session: Session) -> None:
        super().__init__(session, "probe", session.journal.trials("probe"), threads=1)
        self._orders = self._all_orders()
        self.skipped: dict[ProbeOrder, float] = {}  # scouts, with the seconds that each needs left
        self.expected_trials = len(probing.scouts(session.plan)) + 1

    def is_finished(self) -> bool:
        decision = self.session.budget.settled_probing()
        if decision and not self.waiting and all(map(self.find, decision.probes)):
            return True
        self.threads = self.session.executor.devices().threads
        return False

    def next_trial(self) -> Trial | None:
        if self.waiting:
            return super().next_trial()
        order = next((order for order in self._orders if not self.find(order)), None)
        return self.session.journal.begin("probe", self._job(order)) if order else None

    def on_end(self, trial: Trial) -> None:
        if trial.outcome != "completed":
            raise SearchFailed(
                f"The probe of {trial.params.backbone} {trial.outcome}: {trial.reason}."
            )
        if trial.latest.int8_speedup and not trial.job.trusts_int8:
            self.session.display.say(
                f"Probes of {trial.params.backbone} read the training images in int8. "
                "Scores are in float32."
            )

    def find(self, order: ProbeOrder) -> Trial | None:
        """One that has done as much."""
        alike = probes_of(self.session, order.backbone, order.patch_size)
        return next((trial for trial in alike if (trial.job.epoch_size or 0) >= order.images), None)

    def _all_orders(self) -> Iterator[ProbeOrder]:
        """Each is drawn once the one before it has ended."""
        session, plan = self.session, self.session.plan
        if not (decision := session.budget.settled_probing()):
            scouts: list[Trial] = []
            for order in probing.scouts(plan):
                needed = probing.time_to_scout(plan, order, scouts)
                if self.find(order) or needed < session.budget.left:
                    yield order
                    scouts += filter(None, [self.find(order)])
                else:
                    self.skipped[order] = needed
            decision = self._decide(scouts)
        yield from decision.probes

    def _decide(self, scouts: list[Trial]) -> ProbeDecision:
        session, devices = self.session, self.session.executor.devices()
        if not session.budget.is_timed:
            self._estimate(scouts, devices)
        decision = probing.decide(session.plan, session.budget, devices, scouts)
        ledger = session.journal.ledger
        session.journal.write_ledger(ledger.replace(probing=(*ledger.probing, decision)))
        self.expected_trials = len(scouts) + len(decision.probes)
        return decision

    def _estimate(self, scouts: list[Trial], devices: Devices) -> None:
        session, journal = self.session, self.session.journal
        seconds = probing.estimate(session.plan, session.budget, devices, scouts)
        if limit := probing.assumed_seconds(session.budget, devices, seconds):
            journal.write_ledger(journal.ledger.replace(assumed_seconds=limit))
            session.display.say(
                f"A whole search would take {about(seconds)} here, so this one keeps to "
                f"{about(limit)}. --time sets another limit."
            )
        else:
            session.display.say(f"This search should take {about(seconds)}. --time sets a limit.")

    def _job(self, order: ProbeOrder) -> Job:
        session, cell = self.session, probing.cell_of(self.session.plan, order)
        smaller = probes_of(session, order.backbone, order.patch_size)
        return session.plan.job(cell.params).replace(
            epochs=len(cell.depths),
            epoch_size=order.images,
            probe=session.folder.name_of(smaller[-1]) if smaller else None,
            probe_depths=cell.depths,
            threads=self.threads,
            # Its time was planned at the scout's pace.
            trusts_int8=any(
                trial.params.backbone == order.backbone and trial.latest.int8_speedup
                for trial in _completed(session)
            ),
        )


def _completed(session: Session) -> list[Trial]:
    trials, folder = session.journal.trials("probe"), session.folder
    return [t for t in trials if t.outcome == "completed" and not folder.is_damaged(t)]


def probes_of(session: Session, backbone: str, patch_size: int) -> list[Trial]:
    """From the fewest images to the most."""
    cell = backbone, patch_size
    alike = (t for t in _completed(session) if (t.params.backbone, t.params.patch_size) == cell)
    return sorted(alike, key=lambda trial: trial.latest.images)


def largest_probe(session: Session, params: Params) -> Trial:
    """Of that backbone and patch size. By luck, a smaller one may have scored higher."""
    return probes_of(session, params.backbone, params.patch_size)[-1]


def _tuning_plan(session: Session, start: Trial, probes: list[Trial]) -> Plan:
    """Trials start from `start`, and may move to any probed cell that costs no more."""
    plan, params = session.plan, start.params
    cheap = [
        t for t in probes if plan.cost(t.job.params).flops <= plan.cost(start.job.params).flops
    ]
    folders = {
        (trial.params.backbone, trial.params.patch_size): session.folder.name_of(trial)
        for trial in sorted(cheap, key=lambda trial: trial.latest.images)  # the largest stays
    }
    cell: Values = {
        "backbone": params.backbone,
        "patch_size": params.patch_size,
        "depth": start.job.params.depth,
    }
    wishes = [*plan.starting_points, *session.regime.starting_points(plan.space)]
    return plan.replace(probes=folders).starting_near(wish | cell for wish in wishes)

"""Plays a case with a deploy in it. Only what the old and the new code agree on must hold."""

from django_reactor import Run
from django_reactor.models import Execution
from tests.guarantees.simulator.audit import Audit, check_nothing_leaks
from tests.guarantees.simulator.deploys import deployed
from tests.guarantees.simulator.model import OK, Model
from tests.guarantees.simulator.order import Layout
from tests.guarantees.simulator.simulation import Simulation


def check_deploy(case, deploy):
    with Simulation(case, deploy=deploy).staged() as simulation:
        simulation.launch()
        audit = DeployAudit(simulation, deploy)
        audit.check_ending()
        check_nothing_leaks()
        simulation.world.hooks_mended = True
        simulation.deploy()
        simulation.undo(simulation.run_id)
        audit.check_undone()
        check_nothing_leaks()
        assert simulation.world.violations == []
    return simulation


class DeployAudit(Audit):
    def __init__(self, simulation, deploy):
        case = simulation.case
        super().__init__(simulation, simulation.run_id, case.plan, "s", "")
        plan = deployed(case.plan, deploy.changes)
        self.new_model, self.new_layout = Model(plan, "s", "", case.remedy), Layout(plan, "s")
        self.kinds = {change.kind for change in deploy.changes}

    def check_ending(self):
        run, old, new = Run.get(self.run_id), self.model, self.new_model
        self._check_steps()
        # After a removal it blocks, and may be undone.
        if old.endings == new.endings == {OK} and not (old.racy or new.racy):
            assert run.succeeded or "remove" in self.kinds, (run.status, run.failure, self.calls)
            agreed = {x for x in old.kept & new.kept if self._shape(x).hooks != "missing"}
            if run.succeeded and not (old.outstanding or new.outstanding):
                assert agreed <= self._standing(), self.calls
        if run.status in ("failed", "undone"):
            self._check_nothing_is_left_in_silence(run)

    def check_undone(self):
        run = Run.get(self.run_id)
        assert run.status in ("failed", "undone")
        self._check_steps()
        self._check_nothing_is_left_in_silence(run)
        assert "remove" in self.kinds or run.rollback_failures == []
        assert not Execution.objects.filter(finished_at=None).exists()

    def _check_nothing_is_left_in_silence(self, run):
        reported = [failure.path for failure in run.rollback_failures]
        for label in self._standing():
            path = next(call.path for call in self.calls if call.label == label)
            is_reported = any(path.startswith(x) for x in reported)
            # `recover()` lets a removed step go, with its undo.
            is_let_go = self.simulation.recoveries and not self._is_in(self.new_layout, label)
            assert is_reported or is_let_go, (label, reported, self.calls)

    def _are_ordered(self, *labels):
        # A child that is half done goes on after a step that was moved ahead of it.
        return "reorder" not in self.kinds and all(
            all(self._is_in(layout, label) for label in labels) and layout.are_ordered(*labels)
            for layout in (self.layout, self.new_layout)
        )

    def _is_in(self, layout, label):
        return label.partition("@")[0] in layout.spots

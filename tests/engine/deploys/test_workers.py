"""Deploys in which the two versions run in different processes."""

import pytest

from tests.engine.deploys.versions import BEFORE, HARMLESS, STRANDING, source
from tests.engine.limits.places import drained
from tests.testapp.models import Effect

pytestmark = [pytest.mark.postgresql, pytest.mark.slow]


@pytest.fixture
def worker_with(spawn, tmp_path_factory):
    def worker_with(modules, **settings):
        folder = tmp_path_factory.mktemp("release")
        for name, edits in modules.items():
            (folder / f"{name}.py").write_text(source(edits))
        code = f"""
            import {", ".join(modules)}
            from django.core.management import call_command
            call_command("reactor_worker")
        """
        return spawn.python(code, env={"PYTHONPATH": folder}, reactor=settings)

    return worker_with


def test_under_a_new_worker_each_run_carries_on_or_blocks(worker_with, deploy, eventually):
    kinds = HARMLESS | STRANDING
    runs = {kind: drained(deploy(name=kind).Order().start()) for kind in kinds}
    for run in runs.values():
        run.resume("approval", None, background=True)
    worker_with({kind: edits for kind, (edits, _) in kinds.items()}, DEPLOY_GRACE=0)
    for kind, (_, expected) in kinds.items():
        run = runs[kind]
        eventually(lambda run=run: run.refresh().status in ("completed", "blocked"))
        if kind in HARMLESS:
            assert Effect.objects.names(run.id) == BEFORE + expected, kind
        else:
            assert Effect.objects.names(run.id) == BEFORE, kind
            assert expected.replace("shipping.", f"{kind}.") in run.waiting_for, kind


def test_an_old_worker_leaves_new_runs_to_a_new_one(worker_with, deploy, eventually):
    edits, rest = HARMLESS["added_below"]
    worker_with({"shipping": {}}, DEPLOY_GRACE=600)
    old_run = deploy().Order(number=1).start()
    new_run = deploy(edits).Order(number=2).start()
    assert old_run.wait(60).status == "paused"
    eventually(lambda: "no step 'insure'" in (new_run.refresh().waiting_for or ""))
    assert (new_run.status, Effect.objects.names(new_run.id)) == ("queued", [])

    worker_with({"shipping": edits}, DEPLOY_GRACE=600)
    assert new_run.wait(60).resume("approval", None, background=True).wait(60).succeeded
    assert Effect.objects.names(new_run.id) == BEFORE + rest
    assert old_run.resume("approval", None, background=True).wait(60).succeeded
    assert Effect.objects.names(old_run.id) in (BEFORE + rest, [*BEFORE, "ship", "notify"])

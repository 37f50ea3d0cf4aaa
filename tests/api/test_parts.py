"""The options of `undo/`, and `dismiss/`."""

import pytest

from django_reactor import Failure
from django_reactor.testing import drain, mock_step
from tests.testapp.models import Effect
from tests.testapp.reactors.api_sagas import ApiReview


def test_one_part_is_undone_with_a_reason(operator):
    run = ApiReview().run().halt()
    answer = operator.act(run.id, "undo", only="draft", reason="why", if_status=["halted"])
    assert (answer.status_code, answer.json()["status"]) == (202, "halted")
    drain()
    assert Effect.objects.names() == ["draft", "discard"]
    assert operator.read(run.id)["reason"] == "why"


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"only": "drat"}, 400),
        ({"only": ""}, 400),
        ({"only": None}, 400),
        ({"onyl": "draft"}, 400),
        ({"if_status": ["haltd"]}, 400),
        ({"if_status": ["aborted"]}, 409),
    ],
)
def test_a_refused_undo_undoes_nothing(operator, body, code):
    run = ApiReview().run().halt()
    assert operator.act(run.id, "undo", **body).status_code == code
    drain()
    assert Effect.objects.names() == ["draft"]


def test_a_dismissal_needs_the_permission_to_undo(caller):
    with mock_step(ApiReview, "draft", raises=Failure("no"), action="undo"):
        run = ApiReview().run().undo()
    other, undoer = caller("other", "view", "halt"), caller("undoer", "undo")
    assert other.act(run.id, "dismiss", reason="by hand").status_code == 403
    assert undoer.act(run.id, "dismiss").status_code == 400
    assert [undoer.act(run.id, "dismiss", reason="x").status_code for _ in "12"] == [202, 409]
    assert other.read(run.id)["rollback_failures"] == []

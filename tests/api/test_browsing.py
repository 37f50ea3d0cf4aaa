"""The browsable API."""

import pytest

from django_reactor import Reactor, Run, step
from tests.admin.visiting import text_of

HTML = {"Accept": "text/html"}


@pytest.fixture
def start(operator):
    class Tagging(Reactor):
        tags: list[str] = []
        sizes: dict[str, int] = {}
        work = step(lambda self: None)

        class Meta:
            api, name = True, "testapp.Tagging"

    return lambda **form: operator.start("Tagging", form, format="multipart")


def test_the_root_leads_to_reactors_and_runs(caller):
    links = caller().get("/api/").json()
    assert links == {name: f"http://testserver/api/{name}/" for name in ("reactors", "runs")}
    assert caller().get("/api/", headers=HTML).status_code == 200


def test_a_run_links_to_what_its_reader_may_do(start, caller):
    address = start().json()["url"]
    page = caller("halter", "view", "halt").get(address, headers=HTML).text
    assert [f'{address}{x}/"' in page for x in ("steps", "halt", "undo")] == [True, True, False]


@pytest.mark.parametrize("action", ["resume", "undo", "dismiss", "halt", "wake"])
def test_a_form_is_no_error_for_a_browser_and_does_nothing(start, operator, action):
    run = start().json()
    address = f"{run['url']}{action}/"
    page = text_of(operator.get(address, headers=HTML))
    assert ("Nothing has been done yet" in page, f"Run {action.title()}" in page) == (True, True)
    assert operator.get(address).status_code == 405
    assert Run.get(run["id"]).status == "queued"


def test_a_form_needs_its_permission_and_its_run(start, operator, caller):
    address = "/api/reactors/testapp.Tagging/runs/"
    assert "As JSON." in text_of(operator.get(address, headers=HTML))
    assert caller("nobody").get(address, headers=HTML).status_code == 403
    assert operator.get("/api/runs/nonsense/undo/", headers=HTML).status_code == 404


@pytest.mark.parametrize(
    ("form", "inputs"),
    [
        ({"tags": '["a","b"]'}, {"tags": ["a", "b"]}),
        ({"tags": "[]"}, {"tags": []}),
        ({"tags": ["a", "[b]"]}, {"tags": ["a", "[b]"]}),
        ({"tags": "[urgent] call back"}, {"tags": ["[urgent] call back"]}),
        ({"sizes": '{"a": 1}'}, {"sizes": {"a": 1}}),
    ],
)
def test_a_list_or_an_object_in_a_field_is_read_as_json(start, form, inputs):
    assert inputs.items() <= Run.get(start(**form).json()["id"]).inputs.items()


@pytest.mark.parametrize("text", ['["a","b"', "['a']", "[a, b]"])
def test_a_malformed_list_starts_nothing(start, text):
    answer = start(tags=text)
    assert (answer.status_code, [*answer.json()]) == (400, ["tags"])

"""Undoing one part, and dismissing failed hooks."""

from tests.admin.visiting import select, text_of, url, yes
from tests.engine.scenarios.modes import paths
from tests.testapp.reactors import scenarios as s


def test_an_element_is_undone_from_its_page(client, staff):
    client.force_login(staff("view", "undo"))
    run = s.Maps["inline"]().run()
    address = f"{url('undo', run.id)}?only=b%5B1%5D"
    element = run.execution.elements.get(index=1)
    assert f'"{address}"' in client.get(url("element", element.id)).content.decode()
    assert f'"{url("undo", run.id)}?only=c"' in client.get(url("change", run.id)).content.decode()
    question = text_of(client.get(address))
    assert ("undo b[1].p" in question, "undo c" in question) == (True, False)
    page = text_of(client.post(address, {**yes(run), "reason": "lost"}, follow=True))
    assert "Undone: b[1]." in page
    assert "undo b[1] requested lost" in page
    assert "<undo>" not in page
    assert (run.refresh().status, paths(run, "undo")) == ("completed", ["b[1].p"])


def test_a_bad_path_is_refused(client, staff):
    client.force_login(staff("view", "undo"))
    run = s.Chain().run()
    for path in ("", "nothing"):
        answer = client.post(f"{url('undo', run.id)}?only={path}", yes(run), follow=True)
        assert "Left alone" in text_of(answer)
    assert paths(run, "undo") == []


def test_failed_hooks_are_dismissed_with_a_reason(client, staff):
    client.force_login(staff("view", "undo"))
    run = s.Composed(script={"undo:b.p": "fail"}).run().undo()
    assert "Left alone" in text_of(select(client, "dismiss", run, post="yes"))
    assert "Dismissed." in text_of(select(client, "dismiss", run, post="yes", reason="wired"))
    page = text_of(client.get(url("change", run.id)))
    assert "undo b.p dismissed wired" in page
    assert "rollback failed" not in page


def test_both_need_the_permission_to_undo(client, staff):
    client.force_login(staff("view", "halt", "recover"))
    run = s.Chain(script={"undo:b": "fail"}).run().undo(only="b")
    assert "?only=" not in client.get(url("change", run.id)).content.decode()
    for address in (url("dismiss", run.id), f"{url('undo', run.id)}?only=a"):
        assert client.post(address, {**yes(run), "reason": "x"}).status_code == 403

"""The options of `reactor undo`, and `reactor dismiss`."""

from tests.testapp.reactors import scenarios as s


def test_one_part_is_previewed_undone_and_dismissed(cli):
    run = s.Composed(script={"undo:b.p": "fail"}).run()
    hooks = cli("undo", run.id, "--only", "b", "--dry-run", "--json").json
    assert [hook["path"] for hook in hooks] == ["b.q", "b.p"]
    assert cli("undo", run.id, "--only", "x", "--dry-run").code == 2
    assert cli("undo", run.id, "--if-status", "aborted", "--if-status", "blocked").code == 2
    assert cli("undo", run.id, "--only", "b", "--reason", "why").code == 1
    assert cli("dismiss", run.id, "--reason", "by hand").code == 0
    shown = cli("show", run.id)
    assert "Status completed" in shown.text
    assert "undo b requested why" in shown.text
    assert "undo b.p dismissed by hand" in shown.text

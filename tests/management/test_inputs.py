import io
from decimal import Decimal

import pytest

from django_reactor import Run
from django_reactor.models import Execution
from tests.testapp.models import Account
from tests.testapp.reactors.admin_sagas import Clearance, Gate


def inputs_of(result):
    assert result.error == ""
    return Run.get(result.json["id"]).inputs


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("count=7", 7),
        ("text=12345", "12345"),
        ("text=1.50", "1.50"),
        ("text=true", "true"),
        ("text=[1]", "[1]"),
        ("text=a=b", "a=b"),
        ("text=", ""),
        ("numbers=[1, 2]", [1, 2]),
        ("anything=false", False),
        ("anything=NaN", "NaN"),
        ("amount=12345678901234567.89", Decimal("12345678901234567.89")),
    ],
)
def test_a_value_is_json_where_the_input_takes_that_and_otherwise_text(cli, argument, value):
    given = inputs_of(cli("run", "Echo", "--json", argument))[argument.partition("=")[0]]
    assert (given, type(given)) == (value, type(value))


def test_a_row_is_given_by_its_key_and_a_secret_is_never_printed(cli):
    account = Account.objects.create()
    result = cli("run", "testapp.Echo", f"account={account.pk}", "card=4242424242", "--json")
    inputs = inputs_of(result)
    assert (inputs["account"], inputs["card"].get_secret_value()) == (account, "4242424242")
    for options in ([], ["--json"]):
        shown = cli("show", result.json["id"], *options).out
        assert "4242424242" not in shown
        assert "**********" in shown


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_reads_the_same_however_it_was_saved(cli, tmp_path, monkeypatch, encoding):
    content = '{"text": "Zoë",\r\n "count": 1}\r\n'.encode(encoding)
    (file := tmp_path / "inputs.json").write_bytes(content)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    for source in (file, "-"):
        result = cli("run", "Echo", "--input", source, "count=2", "--json")
        assert result.json["value"] == {"text": "Zoë", "count": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"count": 1,}', "is not valid JSON"),
        (b"", "is not valid JSON"),
        (b'{"count": 1, "count": 2}', "'count' is given twice"),
        ('{"text": "Zoë"}'.encode("cp1252"), "Save it as UTF-8"),
        (b"[1]", "must hold a JSON object"),
        (None, "Cannot read"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(cli, tmp_path, content, message):
    if content is not None:
        (tmp_path / "inputs.json").write_bytes(content)
    result = cli("run", "Echo", "count=1", "--input", tmp_path / "inputs.json")
    assert (result.code, message in result.error) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cuont=1"], "Did you mean 'count'?"),
        (["count=many"], "count: Input should be a valid integer"),
        (['numbers=[1, "x"]'], "numbers: 1: Input should be a valid integer"),
        (["count=1", "count=2"], "count is given twice"),
        (["count=1", "oops"], "Value 2 has no name"),
    ],
)
def test_bad_arguments_start_nothing(cli, arguments, message):
    result = cli("run", "Echo", *arguments)
    assert (result.code, message in result.error) == (2, True)
    assert not Execution.objects.exists()


def test_a_payload_is_given_by_field_or_whole(cli):
    run = Clearance().run()
    assert "approved: Field required" in cli("resume", run.id, "approval", "note=x").error
    assert "Did you mean 'approval'?" in cli("resume", run.id, "aproval", "approved=true").error
    result = cli("resume", run.id, "approval", "approved=false", "note=42", "--json")
    assert result.json["value"] == [False, "42", None]
    assert cli("resume", Gate().run().id, "opened", "false", "--json").json["value"] is False

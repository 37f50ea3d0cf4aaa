"""A secret input is in no table, Redis key, log line, span, admin page or HTTP answer."""

import html
import logging
import re
import traceback
import zlib
from contextlib import suppress
from io import StringIO
from urllib.parse import urljoin, urlsplit

import pytest
from django.core.management import call_command
from django.db import connection
from django.urls import reverse
from pydantic import SecretStr

from django_reactor import Halt, InputError, Reactor, Run, compose, step
from django_reactor.models import Execution
from django_reactor.testing import drain
from tests.observability.telemetry import recording_spans, traced_worker
from tests.testapp.reactors.kit import KitLeaky

MARK = "hunter2"
CARD, PIN, TOO_LONG = f"card-{MARK}", f"pin'\"\\-{MARK}", MARK * 10
MASK = "**********"
START = "/api/reactors/testapp.KitLeaky/runs/"


@pytest.fixture
def leaks(admin_client, caplog, redis):
    """Call it, with any other texts to search, for the places where a secret can be read."""
    caplog.set_level(logging.DEBUG)

    def search(**others):
        places = {
            **tables(),
            **redis_keys(redis),
            **admin_pages(admin_client),
            **http_answers(admin_client),
            **command_output(),
            "log": caplog.text + str([vars(record) for record in caplog.records]),
            "spans": "".join(span.to_json() for span in spans()),
            **others,
        }
        return {
            place: found.group()
            for place, text in places.items()
            if MARK in text and (found := re.search(f".{{0,80}}{MARK}", text))
        }

    with recording_spans() as spans:
        yield search


def tables():
    contents = {}
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names(cursor):
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(table)}")
            contents[table] = str(cursor.fetchall())
    return contents


def redis_keys(redis):
    readers = {
        b"string": lambda key: [redis.get(key)],
        b"hash": redis.hvals,
        b"list": lambda key: redis.lrange(key, 0, -1),
        b"set": redis.smembers,
        b"zset": lambda key: redis.zrange(key, 0, -1),
        b"stream": lambda key: [v for _, fields in redis.xrange(key) for v in fields.values()],
        b"none": lambda key: [],
    }
    return {
        f"Redis {key}": str([key, *map(unpacked, readers[redis.type(key)](key))])
        for key in redis.scan_iter()
    }


def unpacked(value):
    """RQ compresses a job's arguments."""
    with suppress(zlib.error, TypeError):
        return zlib.decompress(value)
    return value


def admin_pages(client):
    """Every page about runs that links lead to, leaving out the list's sortings and filters."""
    root = reverse("admin:django_reactor_execution_changelist")
    pages, waiting = {}, {root}
    while waiting:
        url = waiting.pop()
        response = client.get(url, follow=True)
        assert response.status_code == 200, url
        pages[url] = response.content.decode()
        links = {urljoin(url, html.unescape(x)) for x in re.findall('href="([^"#]+)', pages[url])}
        waiting |= {x for x in links if x.startswith(root) and urlsplit(x).path != root}
        waiting -= pages.keys()
    for run in Execution.objects.filter(kind="run"):
        assert any(str(run.id) in url and MASK in page for url, page in pages.items())
    return pages


def http_answers(client):
    runs = Execution.objects.filter(reactor="testapp.KitLeaky", kind="run")
    urls = [f"runs/{run.id}/{part}" for run in runs for part in ("", "steps/", "elements/")]
    answers = {}
    for url in ("reactors/", "runs/", *urls):
        for accept in ("application/json", "text/html"):
            response = client.get(f"/api/{url}", headers={"Accept": accept})
            assert response.status_code == 200, url
            answers[f"{url} as {accept}"] = response.serialize().decode()
    return answers


def command_output():
    output = StringIO()
    for run in Execution.objects.exclude(kind="lane"):
        for options in ([], ["--json"]):
            with suppress(SystemExit):
                call_command("reactor", "show", str(run.id), *options, stdout=output, stderr=output)
    return {"manage.py reactor show": output.getvalue()}


def post(client, url, body):
    return client.post(url, body, content_type="application/json")


def assert_it_was_quoted_and_masked(run):
    assert run.failure.reason == f"'{MASK}' does not match '{MASK}'"
    assert [hook.reason for hook in run.rollback_failures] == [f"Cannot give back {MASK}."] * 2
    assert run.results["blurt_in_a_unit"].failure.reason == f"Refused {MASK}."


def test_a_secret_that_steps_quote_in_their_errors_is_nowhere(leaks):
    run = KitLeaky(card=SecretStr(CARD)).run()
    drain()
    assert leaks() == {}
    run.resume("signature", {"pin": PIN})
    assert_it_was_quoted_and_masked(run)
    assert leaks(run=str([run, run.inputs, run.results, run.failure, run.trace])) == {}


@pytest.mark.matrix_skip
def test_nor_when_it_comes_over_http_and_a_real_worker_has_it(
    spawn, leaks, admin_client, redis, tmp_path
):
    started = post(admin_client, START, {"card": CARD})
    assert list(redis.scan_iter("rq:job:*"))
    assert leaks(answer=started.serialize().decode()) == {}

    worker = traced_worker(spawn, tmp_path / "spans")
    run = Run.get(started.json()["id"]).wait(60)
    body = {"step": "signature", "payload": {"pin": PIN}}
    resumed = post(admin_client, f"/api/runs/{run.id}/resume/", body)
    run.wait(60).results["blurt_in_a_unit"].wait(60)
    assert worker.terminate() == 0

    assert_it_was_quoted_and_masked(run)
    spans = (tmp_path / "spans").read_text()
    assert "run:blurt" in spans
    assert "run:blurt failed" in worker.output
    assert leaks(answer=resumed.serialize().decode(), worker=worker.output, its_spans=spans) == {}


@pytest.mark.matrix_skip
@pytest.mark.parametrize(
    "inputs",
    [{"card": TOO_LONG}, {"card": [CARD]}, {"card": CARD, "amount": "x"}, {"crad": CARD}],
    ids=["too long", "wrong type", "beside a bad input", "misspelt"],
)
def test_a_secret_that_fails_validation_is_nowhere(leaks, admin_client, inputs):
    with pytest.raises(InputError) as caught:
        KitLeaky.parse(inputs)
    answer = post(admin_client, START, inputs)
    assert answer.status_code == 400
    error = str([caught.value.errors, *traceback.format_exception(caught.value)])
    assert leaks(error=error, answer=answer.serialize().decode()) == {}


@pytest.mark.matrix_skip
def test_nor_is_a_payload_that_fails_validation(leaks, admin_client):
    run = KitLeaky(card=SecretStr(CARD)).start()
    drain()
    body = {"step": "signature", "payload": {"pin": TOO_LONG}}
    answer = post(admin_client, f"/api/runs/{run.id}/resume/", body)
    assert answer.status_code == 400
    assert leaks(answer=answer.serialize().decode()) == {}


@pytest.mark.matrix_skip
def test_nor_one_that_a_child_refuses(leaks):
    class Parent(Reactor):
        card: SecretStr
        child = compose(KitLeaky)

    assert Parent(card=SecretStr(TOO_LONG)).run().failure.exception_class == "InputError"
    assert leaks() == {}


@pytest.mark.matrix_skip
@pytest.mark.parametrize("ending", [Halt, SystemExit])
def test_nor_one_in_the_reason_for_a_halt_or_an_abort(leaks, ending):
    class Ending(Reactor):
        card: SecretStr

        @step
        def end(self, card):
            raise ending(f"Enough of {card.get_secret_value()}.")

    with suppress(SystemExit):
        Ending(card=SecretStr(CARD)).run()
    run = Run.get(Execution.objects.get().id)
    assert (run.reason or run.failure.reason) == f"Enough of {MASK}."
    assert leaks() == {}


def test_the_search_finds_what_is_not_declared_a_secret(leaks):
    class Careless(Reactor):
        card: SecretStr

        @step
        def reveal(self, card):
            return card.get_secret_value()

    Careless(card=SecretStr(CARD)).run()
    found = leaks()
    assert {"django_reactor_steprecord", "manage.py reactor show"} <= found.keys()
    assert any(place.startswith("/admin/") for place in found)

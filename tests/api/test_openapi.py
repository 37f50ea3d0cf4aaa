import json
import re
from base64 import b64encode
from uuid import uuid4

import pytest
from django.urls import include, path
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.settings import patched_settings
from drf_spectacular.validation import validate_schema

from django_reactor.api import access
from django_reactor.api.routing import routes
from django_reactor.models import Execution
from tests.testapp.reactors.api_sagas import ApiCharge, ApiReview, ApiSquares

pytestmark = pytest.mark.matrix_skip

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)


def document(version="3.0.3"):
    with patched_settings({"OAS_VERSION": version}):
        patterns = [path("api/", include(routes()))]
        return SchemaGenerator(patterns=patterns).get_schema(public=True)


def references(node):
    if isinstance(node, dict | list):
        for part in node.values() if isinstance(node, dict) else node:
            yield from references(part)
    elif isinstance(node, str) and node.startswith("#/"):
        yield node


@pytest.mark.parametrize("version", ["3.0.3", "3.1.0"])
def test_the_document_is_valid_and_made_without_warnings(version):
    schema = document(version)
    assert not GENERATOR_STATS
    validate_schema(schema)
    names = {f"#/components/schemas/{name}" for name in schema["components"]["schemas"]}
    assert set(references(schema)) == names


def test_each_exposed_reactor_has_one_typed_operation():
    schema = document()
    starts = {url for url in schema["paths"] if "reactors/" in url and url.endswith("/runs/")}
    assert starts == {f"/api/reactors/{name}/runs/" for name in access.exposed()}
    operation = schema["paths"]["/api/reactors/testapp.ApiPayout/runs/"]["post"]
    assert operation["operationId"] == "reactors_start_testapp_ApiPayout"
    assert list(references(operation["requestBody"])) == ["#/components/schemas/testapp.ApiPayout"]
    inputs = schema["components"]["schemas"]["testapp.ApiPayout"]["properties"]
    types = {name: field["type"] for name, field in inputs.items()}
    assert types == {"account": "integer", "amount": "integer"}


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_and_no_mismatch(
    spawn, django_user_model, eventually, tmp_path
):
    django_user_model.objects.create_superuser("root", password="pw")
    runs = [
        ApiReview().run(),
        ApiSquares(numbers=[2, -1]).run(),
        ApiCharge(card="c", outcome="decline").run(),
        ApiCharge(card="c", outcome="crash in undo").run(),
    ]
    schema = document()
    # Made-up ids would find only the 404.
    for operations in schema["paths"].values():
        for parameter in next(iter(operations.values())).get("parameters", ()):
            if parameter["in"] == "path":
                parameter["schema"]["enum"] = [str(run.id) for run in runs] + [str(uuid4())]
    (tmp_path / "openapi.json").write_text(json.dumps(schema))

    application = "django.core.wsgi:get_wsgi_application()"
    server = spawn.module("gunicorn", "--bind=127.0.0.1:0", "--no-control-socket", application)
    url = eventually(lambda: re.search(r"http://127.0.0.1:\d+", server.output))[0]
    fuzzer = spawn.python(
        "import os, sys, schemathesis.cli as cli; os.chdir(sys.argv.pop(1)); cli.schemathesis()",
        tmp_path,
        *("run", "openapi.json", f"--url={url}", f"--checks={','.join(CHECKS)}"),
        *("--phases=coverage,fuzzing", "--max-examples=20", "--seed=1"),
        *("--suppress-health-check=all", "--generation-database=none", "--request-timeout=60"),
        f"--header=Authorization: Basic {b64encode(b'root:pw').decode()}",
    )
    assert fuzzer.wait(240) == 0
    assert "Traceback" not in server.output
    assert Execution.objects.filter(reactor="testapp.ApiShipment").exists()

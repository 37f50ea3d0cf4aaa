"""A user's reactors pass strict mypy and ruff with no ignores, and their mistakes do not."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.matrix_skip, pytest.mark.slow]

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "tests" / "typed" / "checkout.py"

MISTAKES = {
    "Label(line='1')": "arg-type",
    "Label()": "call-arg",
    "Label(line=1, lien=1)": "call-arg",
    "Label(line=1).run().value + 1": "operator",
    "step(Notify, retries=3)": "call-overload",
    "step(Notify, atomc=True)": "call-overload",
    "Retry(backoff='cubic')": "arg-type",
    "compose(Notify)": "arg-type",
}
PREAMBLE = "from checkout import Label, Notify\nfrom django_reactor import Retry, compose, step\n"


def tool(*arguments, cwd):
    variables = {**os.environ, "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "checkout.py").write_text(EXAMPLE.read_text())
    (folder / "mistakes.py").write_text(PREAMBLE + "\n".join(MISTAKES))
    return folder


@pytest.fixture(scope="module")
def mypy_errors(project):
    """With no plugin, and the package seen as an installed one."""
    done = tool("mypy", "--strict", "--config-file=", "checkout.py", "mistakes.py", cwd=project)
    assert done.returncode == 1, done.stdout + done.stderr
    return [line for line in done.stdout.splitlines() if ": error: " in line]


def test_example_passes_strict_mypy(mypy_errors):
    assert [error for error in mypy_errors if not error.startswith("mistakes.py")] == []


@pytest.mark.parametrize(("line", "mistake"), list(enumerate(MISTAKES, start=3)))
def test_mistake_fails_mypy(mypy_errors, line, mistake):
    errors = [error for error in mypy_errors if error.startswith(f"mistakes.py:{line}:")]
    assert any(error.endswith(f"[{MISTAKES[mistake]}]") for error in errors), errors


def test_example_passes_ruff(project):
    rules = "--select=A,ANN,ASYNC,B,DJ,E,F,N,PIE,RET,RUF,SIM,UP"
    options = "--isolated", "--line-length=100", "--target-version=py311"
    done = tool("ruff", "check", *options, rules, "checkout.py", cwd=project)
    assert done.returncode == 0, done.stdout + done.stderr


def test_example_is_a_valid_definition(spawn):
    process = spawn.python("from tests.typed.checkout import Gift; Gift._plan.inputs.model")
    assert process.wait() == 0

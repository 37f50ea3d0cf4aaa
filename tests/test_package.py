"""Installs the package as its users do, and follows the README and the tutorial with it.

All of it works on a copy of the checkout, since a build leaves files behind. pip needs its index.
"""

import shutil
import subprocess
import sys
import venv

import pytest

from tests.docs.newcomer import Newcomer
from tests.docs.pages import README, ROOT, TUTORIAL

pytestmark = [pytest.mark.slow, pytest.mark.matrix_skip]

# The README's steps that take a browser or a password.
USE_THE_ADMIN_AND_HTTP = """
from django.contrib.auth.models import Group, User
from django.contrib.staticfiles import finders
from django.test import Client
from django_reactor.models import Execution

assert {group.name for group in Group.objects.all()} == {"red", "green"}
client = Client(headers={"host": "127.0.0.1"})
client.force_login(User.objects.create_superuser("admin"))

for run in Execution.objects.filter(status="completed"):
    page = f"/admin/django_reactor/execution/{run.id}/"
    assert b"django_reactor/reactor.css" in client.get(page, follow=True).content
    shown = client.get(page + "undo/").text.split('name="shown" value="')[1].split('"')[0]
    client.post(page + "undo/", {"post": "yes", "shown": shown})
assert not Group.objects.exists()
assert finders.find("django_reactor/reactor.css")

answer = client.post("/api/reactors/shop.Signup/runs/", {"name": "gold", "seats": 2})
assert (answer.status_code, answer.json()["status"]) == (202, "queued")
"""


def output_of(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(*arguments):
    output_of(sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments)


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def clone(tmp_path):
    """A repository in which the checkout's files, as they are now, are committed."""
    clone = tmp_path / "clone"
    listed = output_of("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    options = ("user.name=test", "user.email=test@example.com", "commit.gpgsign=false")
    git = ("git", *(part for option in options for part in ("-c", option)))
    for command in (["init"], ["add", "."], ["commit", "--message", "Everything"]):
        output_of(*git, *command, cwd=clone)
    return clone


def test_a_git_url_installs_every_file_of_the_package_and_no_other(clone, tmp_path):
    target = tmp_path / "target"
    url = f"git+{clone.as_uri()}"
    pip("install", "--no-deps", "--no-compile", "--target", target, url)

    assert files_in(target / "django_reactor") == files_in(clone / "django_reactor")
    assert [path.name for path in target.iterdir() if path.suffix != ".dist-info"] == [
        "django_reactor"
    ]


def test_the_readme_and_the_tutorial_work_with_only_the_wheel_and_no_redis(clone, tmp_path):
    environment, project = tmp_path / "venv", tmp_path / "project"
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, clone)
    [wheel] = tmp_path.glob("*.whl")
    venv.create(environment, symlinks=True)
    pip("--python", environment, "install", "--no-compile", wheel)
    project.mkdir()
    newcomer = Newcomer(project, environment)

    newcomer.follow(README)
    newcomer.shell(USE_THE_ADMIN_AND_HTTP)
    newcomer.follow(TUTORIAL)

    # The tutorial's worker has also carried the run that was started over HTTP.
    completed = newcomer.run("python manage.py reactor list --status completed")
    assert "shop.Signup" in completed
    assert "tenants.Provision" in completed

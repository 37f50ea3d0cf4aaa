import io
import json
from dataclasses import dataclass

import pytest
from django.core.management import CommandError, call_command


@dataclass
class Result:
    code: int
    out: str
    error: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        """With columns and lines run together."""
        return " ".join(self.out.split())


@pytest.fixture
def cli(db):
    def call(*arguments, **options):
        out = io.StringIO()
        try:
            call_command("reactor", *map(str, arguments), stdout=out, **options)
        except CommandError as error:
            return Result(error.returncode, out.getvalue(), str(error))
        return Result(0, out.getvalue(), "")

    return call

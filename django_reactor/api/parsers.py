"""Reads bodies, and refuses those that would cost too much to validate."""

from collections.abc import Mapping
from typing import IO, Any

from django.conf import settings
from django.http import HttpRequest, JsonResponse
from pydantic_core import from_json
from rest_framework.exceptions import ParseError
from rest_framework.parsers import JSONParser


class BoundedJSONParser(JSONParser):
    max_depth = 64
    #: Each value may be a primary key, and so cost a query.
    max_values = 10_000

    def parse(
        self,
        stream: IO[Any],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> Any:
        return self.read(stream.read())

    def read(self, text: str | bytes) -> Any:
        # Unlike json.loads, this refuses lone surrogates, and its errors never quote the body.
        try:
            data = from_json(text, allow_inf_nan=False, cache_strings=False)
        except (ValueError, TypeError) as error:
            raise ParseError(f"JSON parse error - {error}") from None
        level, count = [data], 0
        for _ in range(self.max_depth + 1):
            if (count := count + len(level)) > self.max_values:
                raise ParseError(f"The JSON has more than {self.max_values:,} values. Send fewer.")
            if not (level := [item for value in level for item in _items(value)]):
                return data
        raise ParseError(f"The JSON is nested more than {self.max_depth} deep. Flatten it.")


def _items(value: object) -> Any:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()


def refusal_of_length(request: HttpRequest) -> JsonResponse | None:
    """The answer to a body that must not be read at all."""
    length, limit = request.headers.get("Content-Length"), settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    if not length and "Transfer-Encoding" in request.headers:
        # DRF would take it for an empty body, and a run would start with its default inputs.
        return JsonResponse({"detail": "Send the body with a Content-Length."}, status=411)
    if limit is not None and length and length.isdecimal() and float(length) > limit:
        return JsonResponse({"detail": f"The body is larger than {limit:,} bytes."}, status=413)
    return None

"""Describes the endpoints to drf-spectacular. Imported only where that is installed."""

import re
from functools import partial
from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ResolvedComponent, is_jsonschema_compliant
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse
from rest_framework.permissions import AllowAny

from django_reactor.definition.plan import Plan
from django_reactor.inspection.json_schema import DEFINITIONS, Schema, rewritten, shape_of

_JSON = "application/json"
_DETAIL = {"type": "object", "properties": {"detail": {"type": "string"}}, "required": ["detail"]}
_ERRORS = {
    400: OpenApiResponse({"type": "object"}, "Messages by field, or `detail` for a bad body."),
    401: OpenApiResponse(_DETAIL, "Not authenticated."),
    403: OpenApiResponse(_DETAIL, "Not permitted."),
    404: OpenApiResponse(_DETAIL, "No such run, reactor or page."),
    429: OpenApiResponse(_DETAIL, "Throttled."),
}
_POST_ERRORS = {
    409: OpenApiResponse(_DETAIL, "The run's state, or an earlier use of the key, forbids it."),
    411: OpenApiResponse(_DETAIL, "The body has no Content-Length."),
    413: OpenApiResponse(_DETAIL, "The body is too large."),
    415: OpenApiResponse(_DETAIL, "The body's media type is not supported."),
}
_header = partial(OpenApiParameter, type=str, location=OpenApiParameter.HEADER)
_KEY = _header("Idempotency-Key", description="Repeating it returns your first run with this key.")
_POST_HEADERS = (
    _header("Prefer", description="`wait=N` waits up to N seconds for the run to end or pause."),
    _header("Location", response=[202], required=True, description="The run."),
    _header("Preference-Applied", response=[202], description="The longest that it waited."),
)
_NOT_IN_3_0 = ("propertyNames", "contentMediaType", "contentEncoding", "contentSchema", "examples")


class ReactorSchema(AutoSchema):
    view: Any

    @property
    def _starts(self) -> bool:
        return bool(self.view.operation == "start")

    def is_excluded(self) -> bool:
        # The route that takes any name would only repeat the typed ones.
        return self._starts and not self.view.reactor

    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        operation = super().get_operation(*args, **kwargs)
        if operation and self._starts:
            operation["requestBody"]["required"] = True
        return operation

    def get_operation_id(self) -> str:
        if self._starts:
            return "reactors_start_" + re.sub(r"\W", "_", self.view.reactor)
        return f"{self.get_tags()[0]}_{self.view.operation}"

    def get_tags(self) -> list[str]:
        return ["reactors" if hasattr(self.view, "reactor") else "runs"]

    def get_auth(self) -> list[Any]:
        public = self._starts and list(self.view.plan.meta.api_permissions or ()) == [AllowAny]
        return [*super().get_auth(), *([{}] if public else [])]

    def get_override_parameters(self) -> list[Any]:
        parameters: list[Any] = []
        if "{id}" in self.path:
            parameters.append(OpenApiParameter("id", OpenApiTypes.UUID, OpenApiParameter.PATH))
        if wanted := getattr(self.view, "filter_classes", {}).get(self.view.operation):
            parameters.append(wanted)
        if self.method == "POST":
            parameters += _POST_HEADERS
        return [*parameters, _KEY] if self._starts else parameters

    def get_request_serializer(self) -> Any:
        if self._starts:
            return {_JSON: self._register_inputs(self.view.plan)}
        return None if self.view.operation == "wake" else {_JSON: self.view.get_serializer()}

    def get_response_serializers(self) -> Any:
        if self.method == "POST":
            return {202: self.view.run_serializer_class, **_ERRORS, **_POST_ERRORS}
        many = self.view.operation not in ("retrieve", "progress")
        return {200: self.view.get_serializer(many=many), **_ERRORS}

    def _map_serializer_field(self, *args: Any, **kwargs: Any) -> Any:
        schema = super()._map_serializer_field(*args, **kwargs)  # type: ignore[no-untyped-call]
        return schema and _unnamed(schema)

    def _register_inputs(self, plan: Plan) -> Schema:
        """Components are named after the reactor, so two classes called alike cannot clash."""
        prefix = re.sub(r"[^A-Za-z0-9._-]", "_", plan.name)
        schema = rewritten(shape_of(plan.inputs.validator).published, partial(_linked, prefix))
        if not is_jsonschema_compliant():  # type: ignore[no-untyped-call]
            schema = rewritten(schema, _as_3_0)
        schema = rewritten(schema, _with_unnamed_enums)
        parts = {f"{prefix}.{name}": part for name, part in schema.pop("$defs", {}).items()}
        for name, part in {**parts, prefix: schema}.items():
            component = ResolvedComponent(name, "schemas", part, plan.reactor)  # type: ignore[no-untyped-call]
            self.registry.register_on_missing(component)
        return component.ref


def _linked(prefix: str, schema: Schema) -> Schema:
    def link(reference: str) -> str:
        return reference.replace(DEFINITIONS, f"#/components/schemas/{prefix}.")

    if "$ref" in schema:
        schema["$ref"] = link(schema["$ref"])
    if "discriminator" in schema:
        mapping = schema["discriminator"].get("mapping", {}).items()
        links = {tag: link(target) for tag, target in mapping if isinstance(target, str)}
        schema["discriminator"] = {**schema["discriminator"], "mapping": links}
    return schema


def _unnamed(field: Schema) -> Schema:
    """drf-spectacular names an enum after its field, so a `status` would rename a project's own."""
    if "enum" not in field:
        return field
    choices = {key: field[key] for key in ("type", "nullable", "enum") if key in field}
    rest = {key: part for key, part in field.items() if key not in ("enum", "x-spec-enum-id")}
    return {**rest, "allOf": [choices]}


def _with_unnamed_enums(schema: Schema) -> Schema:
    if "properties" in schema:
        schema["properties"] = {name: _unnamed(part) for name, part in schema["properties"].items()}
    return schema


def _as_3_0(schema: Schema) -> Schema:
    """OpenAPI 3.0, drf-spectacular's default, has a dialect of an older JSON Schema."""
    if "$ref" in schema and len(schema) > 1:
        schema["allOf"] = [{"$ref": schema.pop("$ref")}]
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if schema.get("type") == "null":
        schema |= {"type": "string", "nullable": True, "enum": [None]}
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in schema:
            schema |= {bound: schema[exclusive], exclusive: True}
    if places := schema.pop("prefixItems", None):
        schema["items"] = {"anyOf": places}
    if schema.get("type") == "array":
        schema.setdefault("items", {})
    if patterns := schema.pop("patternProperties", None):
        schema["additionalProperties"] = {"anyOf": list(patterns.values())}
    return {key: part for key, part in schema.items() if key not in _NOT_IN_3_0}

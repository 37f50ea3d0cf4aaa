"""What is served and what is accepted. The instance of a run's serializer is a `Run`."""

import json
from typing import Any, get_args
from uuid import UUID

from rest_framework import serializers
from rest_framework.exceptions import ParseError
from rest_framework.fields import SkipField

from django_reactor import codec
from django_reactor.api.parsers import BoundedJSONParser
from django_reactor.client.run import Run
from django_reactor.definition.plan import Plan
from django_reactor.errors import suggest
from django_reactor.inspection import steps
from django_reactor.inspection.json_schema import is_secret, shape_of
from django_reactor.inspection.report import MAX_ITEMS, FailedElement, Report
from django_reactor.models import ElementOutcome, StepRecord
from django_reactor.state.steps import Standing, StepProgress
from django_reactor.statuses import ElementStatus, Kind, Status, StepStatus

RUN_KINDS = (Kind.RUN.value, Kind.UNIT.value)


class StoredValueField(serializers.JSONField):
    """A column in the codec's format, as plain JSON: secrets masked, and models as references."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_null=True, **options)

    def to_representation(self, value: Any) -> Any:
        return codec.plain(codec.loads(value)) if value else None


class RunValueField(StoredValueField):
    """The value of a completed run. For a map, that is its count and its first values."""

    most_values = 100
    most_characters = 64 * 1024

    def get_attribute(self, instance: Any) -> Any:
        return instance.execution.value if instance.succeeded else None

    def to_representation(self, value: Any) -> Any:
        if (map_id := codec.handle_text(codec.loads(value), "map")) is None:
            return super().to_representation(value)
        rows = ElementOutcome.objects.filter(map_id=UUID(map_id), status=ElementStatus.SUCCEEDED)
        texts = rows.order_by("index").values_list("value", flat=True)[: self.most_values]
        values, room = [], self.most_characters
        for text in texts:
            if (room := room - len(text)) < 0:
                break
            values.append(super().to_representation(text))
        return {"map": map_id, "count": rows.count(), "values": values}


class NumberField(serializers.FloatField):
    """A whole number stays one."""

    def to_representation(self, value: Any) -> Any:
        return value


class PayloadField(serializers.JSONField):
    """Any JSON value. A form gives it as text."""

    def to_internal_value(self, data: Any) -> Any:
        if not getattr(data, "is_json_string", False):
            return data
        try:
            return BoundedJSONParser().read(str(data)) if data else None
        except ParseError as error:
            raise serializers.ValidationError(error.detail) from None


class ReactorSerializer(serializers.Serializer[Plan]):
    """A reactor that can be started, by a POST of its inputs to `url`."""

    name = serializers.CharField()
    url = serializers.SerializerMethodField()
    input_schema = serializers.SerializerMethodField()

    class Meta:
        ref_name = "ReactorDefinition"

    def get_url(self, plan: Plan) -> str:
        url: str = self.context["view"].link("reactor-start", name=plan.name)
        return url

    def get_input_schema(self, plan: Plan) -> dict[str, Any]:
        return shape_of(plan.inputs.validator).published


class FailureSerializer(serializers.Serializer[Any]):
    """The reason and data are those that a step chose. An unexpected exception shows neither."""

    step = serializers.CharField(allow_null=True)
    path = serializers.CharField(allow_blank=True)
    index = serializers.IntegerField(allow_null=True)
    deliberate = serializers.BooleanField()
    reason = serializers.CharField(allow_blank=True)
    data = serializers.JSONField(allow_null=True)  # type: ignore[assignment]

    class Meta:
        ref_name = "ReactorFailure"

    def get_attribute(self, instance: Any) -> Any:
        if not (text := super().get_attribute(instance)):
            return None
        stored = json.loads(text)
        if stored["deliberate"]:
            return stored | {"data": codec.plain(stored["data"])}
        return stored | {"reason": "An unexpected error occurred.", "data": None}


class RollbackFailureSerializer(serializers.Serializer[Any]):
    """A hook that failed and is still outstanding. Its record among the steps says why."""

    step = serializers.CharField(allow_blank=True)
    path = serializers.CharField(allow_blank=True)
    index = serializers.IntegerField(allow_null=True)
    action = serializers.CharField()

    class Meta:
        ref_name = "ReactorRollbackFailure"


class StepProgressSerializer(serializers.Serializer[StepProgress]):
    """One construct of a run, whether or not it has been reached."""

    path = serializers.CharField()
    status = serializers.CharField(help_text=", ".join(get_args(Standing)))
    done = NumberField(allow_null=True)
    total = NumberField(allow_null=True)
    failed = serializers.IntegerField()
    note = serializers.CharField(allow_blank=True)
    steps = serializers.SerializerMethodField()

    class Meta:
        ref_name = "ReactorStepProgress"

    def get_steps(self, step: StepProgress) -> list[dict[str, Any]]:
        """Those of its child, in the same form."""
        return [self.to_representation(inner) for inner in step.steps]


class FailedElementSerializer(serializers.Serializer[FailedElement]):
    path = serializers.CharField()
    failure = FailureSerializer(allow_null=True)

    class Meta:
        ref_name = "ReactorFailedElement"


class StepsField(serializers.ListField):
    def get_attribute(self, instance: Report) -> Any:
        return steps.of_excerpt(instance.excerpt)


class FailedElementsField(serializers.ListField):
    def get_attribute(self, instance: Report) -> Any:
        return instance.failed_elements[:MAX_ITEMS]


class ProgressSerializer(serializers.Serializer[Report]):
    """How far a run has come."""

    status = serializers.ChoiceField(Status.values, source="run.status")
    steps = StepsField(child=StepProgressSerializer())
    failed_elements = FailedElementsField(child=FailedElementSerializer())

    class Meta:
        ref_name = "ReactorProgress"


class AboutField(serializers.ListField):
    """It is served only where the view has put it in the context."""

    def get_attribute(self, instance: Run) -> Any:
        if "about" not in self.context:
            raise SkipField
        return self.context["about"][instance.id]


class RunSerializer(serializers.Serializer[Run]):
    """Someone who may act on a run but not read it gets only the required fields."""

    id = serializers.UUIDField()
    url = serializers.SerializerMethodField()
    reactor = serializers.CharField()
    status = serializers.ChoiceField(Status.values)
    value = RunValueField(required=False)
    failure = FailureSerializer(source="execution.failure", allow_null=True, required=False)
    created_at = serializers.DateTimeField(source="execution.created_at", required=False)
    finished_at = serializers.DateTimeField(
        source="execution.finished_at", allow_null=True, required=False
    )
    about = AboutField(child=serializers.CharField(), required=False)

    class Meta:
        ref_name = "ReactorRun"

    def get_url(self, run: Run) -> str:
        url: str = self.context["view"].link("run-detail", id=run.id)
        return url

    def get_fields(self) -> dict[str, Any]:
        fields = super().get_fields()
        if self.context.get("status_only"):
            return {name: fields[name] for name in ("id", "url", "reactor", "status")}
        return fields


class DeadlineField(serializers.DateTimeField):
    def get_attribute(self, instance: Run) -> Any:
        return Report(instance.execution).deadline


class RunDetailSerializer(RunSerializer):
    """The fields from `kind` on are served only with the permission `view_execution`."""

    kind = serializers.ChoiceField(RUN_KINDS, source="execution.kind", required=False)
    parent_id = serializers.UUIDField(source="execution.parent_id", allow_null=True, required=False)
    inputs = StoredValueField(source="execution.inputs", required=False)
    interrupts = serializers.ListField(child=serializers.CharField(), required=False)
    waiting_for = serializers.CharField(allow_null=True, required=False)
    deadline = DeadlineField(allow_null=True, required=False)
    reason = serializers.CharField(allow_blank=True, required=False)
    rollback_failures = RollbackFailureSerializer(many=True, required=False)

    class Meta:
        ref_name = "ReactorRunDetail"

    def to_representation(self, instance: Run) -> dict[str, Any]:
        data = super().to_representation(instance)
        if not instance.finished:
            # What blocks a run may quote an exception.
            data["reason"] = ""
        if instance.status == Status.BLOCKED:
            data["waiting_for"] = "someone to recover or undo it"
        return data


class StepSerializer(serializers.Serializer[StepRecord]):
    """One attempt or hook that has ended, or the beginning or end of a construct."""

    path = serializers.CharField(allow_blank=True)
    kind = serializers.CharField()
    action = serializers.CharField()
    attempt = serializers.IntegerField()
    status = serializers.ChoiceField(StepStatus.values)
    value = StoredValueField()
    failure = FailureSerializer(allow_null=True)
    started_at = serializers.DateTimeField()
    finished_at = serializers.DateTimeField(allow_null=True)

    class Meta:
        ref_name = "ReactorStep"


class ElementSerializer(serializers.Serializer[ElementOutcome]):
    """One element of a map."""

    map = serializers.UUIDField(source="map_id")
    path = serializers.CharField(source="map.path")
    index = serializers.IntegerField()
    item = StoredValueField()
    status = serializers.ChoiceField(ElementStatus.values)
    value = StoredValueField()
    failure = FailureSerializer(allow_null=True)

    class Meta:
        ref_name = "ReactorElement"


class ResumeSerializer(serializers.Serializer[Any]):
    step = serializers.CharField(max_length=2000, help_text="The interrupt's path.")
    payload = PayloadField(allow_null=True, default=None)

    class Meta:
        ref_name = "ReactorResume"


class HaltSerializer(serializers.Serializer[Any]):
    reason = serializers.CharField(max_length=1000, allow_blank=True, default="")

    class Meta:
        ref_name = "ReactorHalt"


class UndoSerializer(serializers.Serializer[Any]):
    only = serializers.CharField(
        max_length=2000, required=False, help_text="The path of the one part to undo."
    )
    reason = serializers.CharField(max_length=1000, allow_blank=True, default="")
    if_status = serializers.ListField(
        child=serializers.CharField(max_length=16),
        required=False,
        help_text="Answer 409 unless the run has one of these statuses.",
    )

    class Meta:
        ref_name = "ReactorUndo"

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        # A misspelt or blank `only` would otherwise undo everything.
        given = self.initial_data
        for name in given.keys() - {*self.fields, "csrfmiddlewaretoken"}:
            hint = suggest(name[:80], self.fields)
            raise serializers.ValidationError({name[:80]: f"There is no such field.{hint}"})
        if "only" in given and "only" not in attrs and "csrfmiddlewaretoken" not in given:
            raise serializers.ValidationError({"only": "Give a path, or leave this out."})
        return attrs


class DismissSerializer(serializers.Serializer[Any]):
    reason = serializers.CharField(max_length=1000)

    class Meta:
        ref_name = "ReactorDismiss"


class EmptySerializer(serializers.Serializer[Any]):
    pass


def input_form(plan: Plan) -> serializers.Serializer[Any]:
    """For the browsable API to draw. It is never bound, so it cannot show a secret back."""
    form = EmptySerializer()
    for name, kinds in shape_of(plan.inputs.validator).fields.items():
        style = {"input_type": "password"} if any(map(is_secret, kinds)) else {}
        is_nested = any(kind.get("type") in ("array", "object") for kind in kinds)
        hint = "As JSON." if is_nested else None
        form.fields[name] = serializers.CharField(required=False, style=style, help_text=hint)
    return form

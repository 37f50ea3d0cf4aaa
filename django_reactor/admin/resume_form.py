"""The form that gives a pending interrupt its payload."""

import json
import time
from dataclasses import replace
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_variables
from pydantic_core import from_json

from django_reactor.admin import confirmation, history, outcomes
from django_reactor.admin.actions import belongs_on_worker
from django_reactor.admin.visit import Visit
from django_reactor.client import operations, payloads
from django_reactor.errors import AlreadyResumed, InputError, ReactorError
from django_reactor.inspection import input_fields
from django_reactor.inspection.json_schema import shape_of
from django_reactor.models import Execution, Interrupt


class ResumeForm(forms.Form):
    payload = forms.CharField(required=False)

    def __init__(self, run: Execution, interrupt: Interrupt, data: Any = None) -> None:
        super().__init__(data, auto_id=f"%s-{interrupt.id}")
        self.interrupt = interrupt
        validator = payloads.definition_of(run, interrupt)[1].payload
        self.shape, annotation = shape_of(validator), validator.annotation
        self.type_name, self.described = (
            input_fields.type_name(annotation),
            input_fields.of_type(annotation),
        )

    def clean_payload(self) -> Any:
        text = self.cleaned_data["payload"]
        try:
            # Unlike json.loads, it bounds numbers and depth, and its errors never quote the text.
            data = from_json(text, allow_inf_nan=False, cache_strings=False) if text else None
        except (ValueError, TypeError) as error:
            raise forms.ValidationError(_("Enter a valid JSON value: %s.") % error) from None
        return data

    def payload_of(self, user: object) -> Any:
        return self.shape.with_user(self.cleaned_data["payload"], user)

    @property
    def text(self) -> str:
        """What was typed, or else a blank for each field that must be given."""
        if self.is_bound:
            return str(self.data.get("payload", ""))
        return json.dumps(input_fields.blank(self.described), indent=2) if self.described else ""


@sensitive_variables()
def resume(visit: Visit, run: Execution) -> HttpResponse:
    request = visit.request
    request.sensitive_post_parameters = ["payload"]  # type: ignore[attr-defined]
    visit.require("resume", run)
    back, path = HttpResponseRedirect(visit.url("change", run.id)), request.POST.get("step", "")
    if request.method != "POST":
        # Signing in again leads back here, without what had been typed.
        visit.say(messages.WARNING, _("No payload was received. Please enter it again."))
        return back
    try:
        form = ResumeForm(run, payloads.pending(run, path), request.POST)
        if not (form.is_valid() and _deliver(visit, run, form)):
            title = _("Resume %s") % form.interrupt.path
            return visit.render("resume", title, run=run, form=form)
    except AlreadyResumed as error:
        if _is_a_repeat(visit, run, path):
            deadline = time.monotonic() + confirmation.SECONDS_IN_REQUEST
            run = outcomes.once_let_go(run.id, deadline)
            outcomes.report(visit, outcomes.with_warning(visit, run, _accepted(run)), [run])
        else:
            visit.say(messages.ERROR, str(error))
    except ReactorError as error:
        visit.say(messages.ERROR, str(error))
    return back


def _deliver(visit: Visit, run: Execution, form: ResumeForm) -> bool:
    path, user = form.interrupt.path, visit.request.user
    payload = form.payload_of(user)
    try:
        with history.logged(visit, run, _("Resume of %s") % path) as conclude:
            try:
                payloads.resume(run.id, path, payload, background=belongs_on_worker(run), user=user)
            except BaseException as error:
                message = conclude(outcomes.of_crash(run, error))
            else:
                message = conclude(_accepted(run := operations.get(run.id)))
    except InputError as error:
        for name, problems in error.errors.items():
            form.add_error("payload", f"{name}: {' '.join(problems)}")
        return False
    outcomes.report(visit, outcomes.with_warning(visit, run, message), [run])
    return True


def _is_a_repeat(visit: Visit, run: Execution, path: str) -> bool:
    """Of the payload that it has had. A browser shows only the answer to a second click."""
    interrupt, user = payloads.reached(run.id, path), visit.request.user
    form = interrupt and ResumeForm(run, interrupt, visit.request.POST)
    return bool(
        form and form.is_valid() and payloads.has_had(run, path, form.payload_of(user), user)
    )


def _accepted(run: Execution) -> outcomes.Message:
    then = outcomes.of_run(run)
    return replace(then, text=_("Payload accepted. %s") % then.text)

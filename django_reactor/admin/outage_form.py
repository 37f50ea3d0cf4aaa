"""The list's filters that are typed: from and to, the failing step and the exception's class."""

from datetime import datetime
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.translation import gettext_lazy as _

from django_reactor.inspection import search


def _is_in_range(moment: datetime) -> None:
    if moment.year not in search.YEARS:
        raise ValidationError(_("The year must be from 2 to 9998."))


def _moment(label: Any) -> forms.DateTimeField:
    widget = forms.DateTimeInput({"type": "datetime-local", "step": 1})
    return forms.DateTimeField(
        label=label, required=False, widget=widget, validators=[_is_in_range]
    )


class OutageForm(forms.Form):
    since = _moment(_("Started from"))
    until = _moment(_("Started before"))
    step = forms.CharField(label=_("Failing step"), required=False, max_length=2000)
    exception = forms.CharField(label=_("Exception class"), required=False, max_length=200)

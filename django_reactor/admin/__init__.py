"""Runs in the Django admin. For a site of your own: `site.register(Execution, ExecutionAdmin)`."""

from django.contrib import admin

from django_reactor.admin.execution_admin import ExecutionAdmin
from django_reactor.admin.runs_mixin import RunsMixin
from django_reactor.admin.schedule_admin import ScheduleAdmin
from django_reactor.models import Execution, Schedule

__all__ = ["ExecutionAdmin", "RunsMixin", "ScheduleAdmin"]

admin.site.register(Execution, ExecutionAdmin)
admin.site.register(Schedule, ScheduleAdmin)

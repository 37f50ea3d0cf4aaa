"""`reactor_worker`, saying when it is about to begin."""

import sys

import django
from django.core.management import call_command

django.setup()
print("ready", flush=True)
call_command("reactor_worker", *sys.argv[1:])

import django
from django.core.management import call_command
from django.db import connection

django.setup()

from benchmarks.features import in_the_caller, interfaces, on_workers  # noqa: E402

call_command("migrate", run_syncdb=True, verbosity=0)
print(f"\nfeatures on {connection.display_name} (median time)")
for module in (in_the_caller, interfaces, on_workers):
    for part in module.PARTS:
        part()

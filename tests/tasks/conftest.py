import django

collect_ignore = [] if django.VERSION >= (6, 0) else ["test_backend.py"]

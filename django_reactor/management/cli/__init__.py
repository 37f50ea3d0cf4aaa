"""The parts of `manage.py reactor`."""

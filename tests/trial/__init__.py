"""The fault trial: `python -m tests.trial --help`."""

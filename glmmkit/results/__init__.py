"""The results that users hold: thin faces over inference and reports."""

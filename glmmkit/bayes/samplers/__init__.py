"""The updates that make up a sweep. `plan.py` says which nodes each one takes, and why."""

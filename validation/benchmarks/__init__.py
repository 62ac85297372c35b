"""glmmkit beside its peers. `workloads.py` is the table to add to."""

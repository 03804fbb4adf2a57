"""One driver per interface. A driver stores a workload, and each of its operations runs one round of load."""

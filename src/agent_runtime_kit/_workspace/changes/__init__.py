"""A look at a workspace before a run, and what differs from it afterwards."""

"""Stored looks at a workspace before and after a run, from which it is undone or applied."""

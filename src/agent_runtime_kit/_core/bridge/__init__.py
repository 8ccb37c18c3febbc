"""The caller's side of a run, and the way between the caller's loop and the engine."""

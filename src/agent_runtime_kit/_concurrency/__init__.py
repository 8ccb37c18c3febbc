"""The kit's own loop and threads, task ownership, states and file locks."""

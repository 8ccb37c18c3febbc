"""The boundary of a task, and the means to keep processes inside it."""

"""Tasks, results, events and errors: plain data that imports no other layer."""

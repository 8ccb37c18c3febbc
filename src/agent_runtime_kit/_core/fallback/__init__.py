"""One task on several runtimes in turn, as one run."""

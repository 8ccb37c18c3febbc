"""The folder that an agent works in: its instructions, what a run changed, and checkpoints."""

"""The folder that an agent works in: its instructions, and what a run changed."""

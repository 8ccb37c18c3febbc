"""Decides what a task sees of this computer. `draw.py` puts the parts together.

Paths are strings in this package: it runs for every task, and `pathlib` would be most of its time.
"""

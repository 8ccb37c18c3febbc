"""The record of a run: events, usage, prices and limits."""

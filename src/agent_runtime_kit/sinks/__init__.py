"""Places for a run's events to go."""

"""Programs that the cases run by path."""

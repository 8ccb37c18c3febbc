"""What is decided before anything starts: refusals, availability and the first prompt."""

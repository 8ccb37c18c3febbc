"""Everything that a run needs, written once and for no vendor in particular."""

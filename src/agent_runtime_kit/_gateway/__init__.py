"""The loopback gateway that every model call passes."""

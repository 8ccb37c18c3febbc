"""Tool calls: the gate, and the tools that run in the kit."""

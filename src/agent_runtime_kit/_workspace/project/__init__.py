"""What a repository says to agents: its instructions, its skills and its own limits."""

"""What an adapter and the core know of each other. `agent_runtime_kit.adapter` exports it."""

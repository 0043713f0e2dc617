"""One trial: what it takes, what the agent holds, its steps and limits, and the bundle that it leaves."""

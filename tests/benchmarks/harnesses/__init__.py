"""One workload, written for each harness. Each program runs as a script, in an environment with only its harness."""

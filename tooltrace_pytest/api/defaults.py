"""What several layers must agree on. Every pytest run loads this, so it imports nothing."""

RESULTS_FOLDER = "tooltrace-results"

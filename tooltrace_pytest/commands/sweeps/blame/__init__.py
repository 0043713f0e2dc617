"""`tooltrace blame`."""

"""The events that we raise with `sys.audit`, for hooks that only a trial's own process has."""

HTTP_REQUEST = "tooltrace.http_request"
"""A library is about to send one. Its arguments are the URL, and a function that gives the headers and the body."""
MODEL_CONNECTION = "tooltrace.model_connection"
"""Our own client is about to connect to a model's server, at this port."""
USE_DATABASE = "tooltrace.use_database"
"""A driver is about to use this `Database`."""

"""Apart from the parser, so that reading a folder need not import it."""

MAX_BYTES = 16 * 2**20
"""Of a task file, its folder, and each draw."""

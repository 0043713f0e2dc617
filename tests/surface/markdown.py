"""The few pieces of Markdown that the reference is made of."""


def one_line(text):
    return " ".join((text or "").split())


def table(header, rows):
    """Nothing, if there are no rows."""
    lines = ["| " + " | ".join(one_line(cell).replace("|", r"\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|-" * len(header) + "|", *lines[1:]]) if lines[1:] else ""


def paragraphs(text):
    return "\n\n".join(map(one_line, (text or "").split("\n\n")))

"""What an experiment changed in a task, in a few words."""

from tooltrace_pytest.api.tasks import TaskDefinition


def alteration(written: TaskDefinition, variant: TaskDefinition) -> str | None:
    """None if it has the same tools and faults."""
    added, removed = list(map(str, variant.perturbations)), []
    for fault in map(str, written.perturbations):
        added.remove(fault) if fault in added else removed.append(fault)
    removed += [tool for tool in written.allowed_tools if tool not in variant.allowed_tools]
    parts = [f"{word} {', '.join(names)}" for word, names in (("with", added), ("without", removed)) if names]
    return "; ".join(parts) or None

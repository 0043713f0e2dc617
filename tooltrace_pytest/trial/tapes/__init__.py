"""Recording a trial's exchanges with its models, and answering its requests from a recording."""

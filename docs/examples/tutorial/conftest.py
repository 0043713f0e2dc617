from tooltrace_pytest import traced

PROMPT = "Answer questions about the stock. Always look it up."


@traced
def in_stock(item: str) -> int:
    return {"bolts": 12, "nuts": 40}[item]


def agent(trial):
    guesses = trial.seed % 10 < (1 if "look it up" in PROMPT else 6)
    return "Plenty." if guesses else f"We have {in_stock(trial.prompt.split()[2])}."

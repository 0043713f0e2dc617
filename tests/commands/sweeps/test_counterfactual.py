"""`counterfactual`, on real trials in this process."""

from tooltrace_pytest.commands.sweeps.counterfactual import remove_each_tool


def test_each_tool_is_taken_away_in_turn(runner_for):
    def guesses_the_price(trial):
        order = trial.call("get_order", order="A7")
        trial.call("charge", order="A7", cents=order.value()["cents"] if order.ok else 4200)
        trial.call("send_receipt", order="A7")

    runner = runner_for(guesses_the_price)
    found = remove_each_tool(runner)
    assert [(each.tool, each.verdict, each.missed) for each in found.tools] == [
        ("get_order", "redundant", {}),
        ("charge", "essential", {"the customer paid once": 5}),
        ("list_charges", "unused", {}),
        ("send_receipt", "essential", {"the receipt was sent": 5}),
    ]
    assert (runner.started, found.exit_code()) == (20, 0)
    assert remove_each_tool(runner_for(guesses_the_price, runs=1)).tools[1].verdict == "inconclusive"


def test_nothing_is_taken_from_an_agent_that_never_passes(runner_for):
    runner = runner_for(lambda trial: trial.call("get_order", order="A7"), runs=1)
    found = remove_each_tool(runner)
    assert (found.tools[0].verdict, runner.started, found.exit_code()) == ("not_measured", 1, 5)

import pytest
from support import ask, refunds

pytestmark = pytest.mark.tooltrace(runs=10, min_pass_rate=0.7)  # The one new line.


def test_refunds_a_paid_order():
    ask("Please refund order A7.")
    assert refunds == ["A7"]


def test_never_refunds_twice():
    answer = ask("Please refund order B2.")  # It has been refunded already.
    assert refunds == []
    assert "refunded" in answer


def test_says_where_an_order_is():
    assert "shipped" in ask("Where is order C5?")

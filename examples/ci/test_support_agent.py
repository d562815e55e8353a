import pytest
from support_agent import answer


@pytest.mark.parametrize("order_id", [f"A-{1000 + number}" for number in range(40)])
def test_order_status(paef_case, order_id):
    assert answer(f"Where is order {order_id}?")

import pytest
from hypothesis import given
from hypothesis import strategies as st

from priorlens.wording import number, printable, to_precision


@pytest.mark.parametrize(
    ("value", "text"), [(0.0, "0"), (1234.5, "1,234"), (-0.012345, "−0.0123"), (9.996, "10.0"), (3e-9, "3.00e−9")]
)
def test_numbers(value, text):
    assert number(value) == text


@given(st.floats(-1e12, 1e12).filter(lambda v: abs(v) > 1e-100), st.floats(1e-3, 1e6))
def test_a_shown_value_is_near_the_true_one_and_never_a_false_zero(value, sd):
    shown = float(to_precision(value, sd).replace(",", "").replace("−", "-"))
    assert shown != 0
    assert abs(shown - value) <= 0.06 * sd + 1e-13 * abs(value)


def test_control_codes_cannot_reach_a_terminal():
    assert printable("a\x1b[31m나") == "a\ufffd[31m나"

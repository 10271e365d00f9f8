import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, ndtr

from priorlens.numerics.elementary import exp, log1p, log_mean_exp, normal_cdf


@given(st.floats(-700, 700))
def test_exp(x):
    assert exp(x) == pytest.approx(np.exp(x), rel=1e-15, abs=0)


@given(st.floats(-1, 1e300, exclude_min=True))
def test_log1p(x):
    assert log1p(x) == pytest.approx(np.log1p(x), rel=2e-15, abs=1e-300)


@given(st.floats(-37, np.inf))
def test_normal_cdf(z):
    assert normal_cdf(z) == pytest.approx(ndtr(z), rel=1e-12, abs=0)


def test_what_is_not_finite_is_never_passed_off_as_a_number():
    assert np.isnan([exp(np.nan), normal_cdf(np.nan), log1p(np.nan), log1p(np.inf)]).all()
    assert exp(709.1) == exp(1e300) == np.inf  # or a count's likelihood would rise for ever out there
    logs = np.array([[-np.inf, -np.inf], [-np.inf, 3.0], [-2000.0, -2001.0], [np.nan, 0.0]])
    np.testing.assert_allclose(log_mean_exp(logs), logsumexp(logs, axis=1) - np.log(2))

"""Clean arrays skip pandas, and must lose nothing by that."""

from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from priorlens import InputError
from priorlens.data.from_python import prepare
from priorlens.data.rules import Rules
from priorlens.data.target import TargetRule

ODD = st.sampled_from([np.nan, np.inf, 1e70, 0.0, 1.0])


@given(
    st.integers(2, 8), st.integers(1, 3), st.booleans(), st.sampled_from(["", "cell", "column", "y", "classes"]), ODD
)
def test_an_array_gives_the_dataset_or_the_error_that_a_frame_without_names_does(rows, terms, intercept, spoilt, odd):
    rng, rules = np.random.default_rng(rows), Rules(intercept=intercept, target=TargetRule("either"))
    x, y = rng.standard_normal((rows, terms)), rng.standard_normal(rows)
    for name, part in {"cell": x[0, :1], "column": x[:, 0], "y": y[:1]}.items():
        part[:] = odd if name == spoilt else part
    y = np.arange(rows) % 2.0 if spoilt == "classes" else y
    try:
        slow = prepare(pd.DataFrame(x), y, rules=rules)
    except InputError:
        with pytest.raises(InputError):
            prepare(x, y, rules=rules)
        return
    quick = prepare(x, y, rules=rules)
    assert not np.shares_memory(quick.rows.x, x) and not np.shares_memory(quick.rows.y, y)
    np.testing.assert_equal(list(quick.rows), list(slow.rows))
    for name in {field.name for field in fields(quick)} - {"rows", "unused"}:
        assert getattr(quick, name) == getattr(slow, name)

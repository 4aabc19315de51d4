"""The short forms give what NumPy's general ones do."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from episplines.numerics.vectors import among, distinct, gaps_of

vectors = st.lists(st.integers(-5, 5), max_size=8).map(lambda values: np.array(values, float))


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(vectors, vectors)
def test_they_agree_with_numpy(first, second):
    assert np.array_equal(gaps_of(first), np.diff(first))
    assert np.array_equal(distinct(first, second), np.union1d(first, second))
    assert np.array_equal(among(first, second), np.isin(first, second))

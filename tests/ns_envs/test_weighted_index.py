import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ns_envs.kernels import weighted_index

WEIGHTS = st.lists(st.sampled_from([0.0, 0.0, 1e-20, 0.1, 0.25, 1.0]), min_size=1, max_size=30).filter(any)


@given(WEIGHTS, st.data())
def test_it_gives_the_last_positive_weight_that_starts_at_or_below_the_level(weights, data):
    starts = np.cumsum([0, *weights])
    level = data.draw(st.sampled_from(starts.tolist()) | st.floats(0, starts[-1] + 1))
    expected = max(i for i, weight in enumerate(weights) if weight > 0 and starts[i] <= level)
    assert weighted_index(np.array(weights), level) == expected

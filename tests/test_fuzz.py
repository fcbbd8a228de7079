"""A brief run of the fuzzer, which checks each trial against the oracle."""

import pytest
from fuzz import run_trial


@pytest.mark.parametrize("seed", range(400))
def test_a_random_call(seed):
    run_trial(seed)

"""Work grows in proportion to the input. It is counted in function calls, which no load changes."""

import pytest

from tests.extraction.growth_cases import GROWTH_CASES
from tests.growth import count_calls


@pytest.mark.parametrize("run_case", GROWTH_CASES)
@pytest.mark.heavy
def test_work_is_linear(server, run_case):
    run_case(server, 40)  # imports and caches
    small, medium, large = (count_calls(lambda size=size: run_case(server, size)) for size in (100, 200, 600))
    assert (large - medium) / 400 < 1.3 * (medium - small) / 100

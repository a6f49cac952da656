import numpy as np
import pytest

import xnnq
from benchmarks.harness import Contender, Race, check, measure
from benchmarks.peak import multiplier


def giving(*values, **options):
    return Contender(lambda: np.int8(values), **options)


def test_a_peer_with_other_results_is_not_timed():
    check("sum", Race(giving(1, 2), {"near": giving(1, 3, tolerance=1)}))
    with pytest.raises(AssertionError, match=r"sum: exact is 1\.0 off"):
        check("sum", Race(giving(1, 2), {"exact": giving(1, 3)}))


@pytest.mark.slow
@pytest.mark.parametrize("variant", xnnq.cpu_variants())
def test_the_peak_makes_every_product_that_it_is_timed_for(variant):
    lanes = {"avx512": 16, "avx512bw": 16, "avx_vnni": 8, "avx2": 8}.get(variant, 4)
    depth = 4 if variant in ("avx512", "avx_vnni", "neon_dot") else 2
    assert multiplier(variant)(3 * 2**20) == 3 * 2**20 // (lanes * depth)


def test_contenders_take_turns():
    calls = []
    ours, peer = (Contender(lambda who=who: calls.append(who)) for who in "ab")
    _, ratios = measure(Race(ours, {"peer": peer}), rounds=3)
    assert list(ratios) == ["peer"]
    assert "".join(calls).count("ab") == 1 + 3  # warming up, then each round

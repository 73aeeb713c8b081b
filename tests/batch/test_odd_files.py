import odd_files
import pytest


@pytest.mark.filterwarnings("ignore")
def test_odd_but_valid_files_lose_nothing():
    outcomes, faults = odd_files.round_trip(range(350))
    assert not faults
    assert outcomes["the same bytes"] > 100 and outcomes["written anew"] > 30


@pytest.mark.filterwarnings("ignore")
def test_the_comparison_tells_files_apart():
    by_suffix = {}
    for data, suffix, _ in map(odd_files.odd_file, range(60)):
        if other := by_suffix.get(suffix):
            assert not odd_files.is_whole(data, other, suffix, b"")
        by_suffix[suffix] = data
    assert len(by_suffix) == 6

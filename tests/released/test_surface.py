"""Released names never break. A line may join surface.txt or gain a keyword, and none may go."""

from pathlib import Path

from ..support.surface import listing


def test_the_public_surface_is_the_frozen_one():
    frozen = Path(__file__).with_name("surface.txt").read_text("utf-8").splitlines()
    current = listing()
    assert [line for line in frozen if line not in current] == [], "a released name has changed"
    assert [line for line in current if line not in frozen] == [], "add these to surface.txt"

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from privsub.desensitizers._general.maps import settle

POINTS = np.array([[0.1, 0.3], [4.1, 0.3]])
PROTOTYPES = {"points": POINTS, "reach": 4.0, "share": 1.0}


def test_a_row_with_one_prototype_in_reach_becomes_exactly_that_point():
    rows = np.array([[0.7, 5.0], [-3.0, -1.0], [3.3, 2.0]])
    assert_array_equal(settle(rows, PROTOTYPES), POINTS[[0, 0, 1]])


def test_between_prototypes_the_map_is_continuous_and_drops_the_other_direction():
    along = np.linspace(0, 4, 2001)
    settled = settle(np.column_stack([along, np.sin(50 * along)]), PROTOTYPES)
    assert_allclose(settled[:, 1], 0.3)
    assert_allclose(settled[[0, -1], 0], POINTS[:, 0])
    assert np.abs(np.diff(settled[:, 0])).max() < 0.02


def test_a_share_moves_a_row_part_of_the_way():
    moved = settle(np.array([[0.1, 4.3]]), PROTOTYPES | {"share": 0.25})
    assert_allclose(moved, [[0.1, 3.3]])

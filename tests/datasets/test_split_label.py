import numpy as np
import pandas as pd
import pytest

from privsub.datasets import split_label


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, float])
def test_each_label_merges_the_other_classes(dtype):
    y = np.array([0, 9, 3, 5], dtype)
    utility, private = split_label(y, private_classes=np.array([5, 9]))
    assert (utility.tolist(), private.tolist()) == ([0, -1, 3, -1], [-1, 9, -1, 5])
    assert y.tolist() == [0, 9, 3, 5]


def test_a_series_of_short_strings_keeps_its_index():
    y = pd.Series(["a", "b", "c"], index=[7, 8, 9], dtype="category")
    utility, private = split_label(y, "c")
    assert utility.to_dict() == {7: "a", 8: "b", 9: "rest"}
    assert private.to_dict() == {7: "rest", 8: "rest", 9: "c"}


def test_the_merged_class_never_joins_a_real_one():
    with pytest.raises(ValueError, match="Pass as rest= a number"):
        split_label([-1, 0, 1], [1])
    assert split_label([-1, 0, 1], [1], rest=9)[0].tolist() == [-1, 0, 9]


@pytest.mark.parametrize(
    ("y", "classes", "message"),
    [
        ([0, 1], ["1"], "which y does not hold"),
        ([0, 1], [], "some, but not all"),
        ([0, 1], [0, 1], "some, but not all"),
        ([0, None], [0], "missing"),
        ([[0, 1], [1, 0]], [0], "one column"),
    ],
)
def test_bad_input_is_refused(y, classes, message):
    with pytest.raises(ValueError, match=message):
        split_label(y, classes)

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.utils import resample

from privsub.datasets import ImageArray

PIXELS = np.arange(10 * 2 * 3 * 4, dtype=np.uint8).reshape(10, 2, 3, 4)


class Source:
    shape = PIXELS.shape

    def __init__(self):
        self.reads = []

    def __getitem__(self, rows):
        self.reads.append(rows.tolist())
        return PIXELS[rows]


@pytest.mark.parametrize(
    "key",
    [
        slice(None, None, -3),
        [7, 1, 7, -1],
        np.arange(10) % 3 == 0,
        (np.array([4, 2]), ...),
        (slice(2), slice(None)),
        ...,
        [],
    ],
    ids=str,
)
def test_indexing_is_numpys_and_reads_nothing(key):
    source = Source()
    view = ImageArray(source)[key]
    assert (view.shape, len(view), source.reads) == (PIXELS[key].shape, len(PIXELS[key]), [])
    assert_array_equal(np.asarray(view), PIXELS[key].astype(np.float32), strict=True)
    assert_array_equal(view[::-1].load(), PIXELS[key][::-1])


def test_a_batch_is_one_sorted_read():
    source = Source()
    assert_array_equal(ImageArray(source)[5:].load([3, 0, 3]), PIXELS[[8, 5, 8]])
    assert source.reads == [[5, 8]]


def test_an_integer_reads_one_image():
    assert_array_equal(ImageArray(PIXELS)[2:][-1], PIXELS[9])
    assert_array_equal(list(ImageArray(PIXELS)), PIXELS)


def test_scikit_learn_splits_it_without_reading():
    source, y = Source(), np.arange(10) % 2
    images = ImageArray(source)
    train, _, rows, _ = train_test_split(images, np.arange(10), random_state=0)
    assert isinstance(resample(images, random_state=0), ImageArray)
    assert cross_val_score(DummyClassifier(), images, y, cv=5).tolist() == [0.5] * 5
    assert source.reads == []
    assert_array_equal(train.load(), PIXELS[rows])


def test_a_batch_is_the_callers_own():
    pixels = PIXELS.astype(np.float32)
    ImageArray(pixels).load()[:] = 0
    assert_array_equal(pixels, PIXELS)


def test_a_view_survives_pickling():
    content = pickle.dumps(ImageArray(PIXELS)[[3, 1]])
    assert b"_image_array" not in content
    assert_array_equal(pickle.loads(content).load(), PIXELS[[3, 1]])


@pytest.mark.parametrize(
    "key", [(slice(None), 0), (..., 0), None, [[0, 1]], 10, [True, False]], ids=str
)
def test_other_indexing_is_refused(key):
    with pytest.raises(IndexError):
        ImageArray(PIXELS)[key]


def test_bad_sources_are_explained():
    with pytest.raises(TypeError, match="must have a shape"):
        ImageArray(["a.png"])
    with pytest.raises(ValueError, match="channel axis"):
        ImageArray(PIXELS[:, 0])
    source = Source()
    source.shape = (10, 2, 4, 3)
    with pytest.raises(ValueError, match=r"returned the shape \(10, 2, 3, 4\)"):
        ImageArray(source).load()

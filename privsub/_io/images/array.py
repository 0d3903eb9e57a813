"""An array of images that are read only when they are needed."""

from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from privsub._input.containers import to_host
from privsub._input.types import Array, Index
from privsub._io.mapped import mapped_at, place_of
from privsub._persistence.versions import public


class ImageSource(Protocol):
    """What an ``ImageArray`` reads from."""

    @property
    def shape(self) -> tuple[int, ...]:
        """``(n_images, n_channels, height, width)``."""

    def __getitem__(self, rows: Index, /) -> Any:
        """Read the images at ``rows``, which are sorted, distinct and at least one."""


@public("privsub.datasets")
class ImageArray:
    """A lazy float32 array of images, of shape ``(n_images, n_channels, height, width)``.

    Indexing with a slice, an array of positions or a mask reads nothing and returns a view, so
    images stay on disk while scikit-learn splits them into folds. Indexing with one integer
    reads that image, and ``numpy.asarray`` reads them all.

    Parameters
    ----------
    source : object
        Anything with a ``shape`` of four dimensions whose ``source[rows]`` returns the images
        at a sorted array of distinct positions: a memory-mapped array, an HDF5 data set, or a
        small class that decodes files. Values are cast to float32 and not rescaled. Parallel
        searches pickle the source, so it should hold paths and not pixels; a memory-mapped array
        is pickled as its place in its file.

    Attributes
    ----------
    source : object
        The source, which all views share.

    Examples
    --------
    >>> import numpy as np
    >>> from privsub.datasets import ImageArray
    >>> class Shades:
    ...     shape = (1_000_000, 3, 64, 64)
    ...     def __getitem__(self, rows):
    ...         return np.ones((len(rows), 3, 64, 64)) * rows[:, None, None, None]
    >>> images = ImageArray(Shades())[::1000]
    >>> images
    ImageArray(shape=(1000, 3, 64, 64))
    >>> images.load([2, 1])[:, 0, 0, 0]
    array([2000., 1000.], dtype=float32)
    """

    ndim = 4
    dtype = np.dtype(np.float32)

    def __init__(self, source: ImageSource) -> None:
        if not (hasattr(source, "shape") and hasattr(source, "__getitem__")):
            raise TypeError(
                "source must have a shape and be indexable by an array of positions, as a NumPy "
                f"array is; got a {type(source).__name__}. Wrap it in a class that has both."
            )
        if len(source.shape) != self.ndim:
            raise ValueError(
                "source must have the shape (n_images, n_channels, height, width); got "
                f"{tuple(source.shape)}. Give grey images a channel axis: images[:, None]."
            )
        self.source = source
        self._rows = np.arange(source.shape[0])

    @property
    def shape(self) -> tuple[int, ...]:
        """``(n_images, n_channels, height, width)``."""
        return (len(self._rows), *map(int, self.source.shape[1:]))

    def load(self, rows: Any = slice(None)) -> NDArray[np.float32]:
        """Read a batch of images with one call to the source.

        Parameters
        ----------
        rows : int, slice, array of int or mask, default=all
            The images to read.

        Returns
        -------
        ndarray of shape (n_rows, n_channels, height, width)
            A new array, which is the caller's to change.
        """
        wanted = np.atleast_1d(self._select(rows))
        distinct, order = np.unique(wanted, return_inverse=True)
        expected = (len(distinct), *self.shape[1:])
        if not len(distinct):
            return np.empty(expected, self.dtype)
        batch = np.asarray(to_host(self.source[distinct]), dtype=self.dtype)
        if batch.shape != expected:
            raise ValueError(
                f"The source of this ImageArray returned the shape {batch.shape} where its own "
                f"shape promises {expected}. Make it return one image for each position, "
                "channels first and all of one size."
            )
        return batch[order]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, key: Any) -> Any:
        rows = self._select(key)
        return self.load(key)[0] if rows.ndim == 0 else self._view(rows)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("An ImageArray is not in memory, so reading it makes a copy.")
        return np.asarray(self.load(), dtype=dtype)

    def __getstate__(self) -> dict[str, Any]:
        # Each spawned worker gets a pickle, which must not hold a copy of a mapped file.
        return {**vars(self), "source": place_of(self.source) or self.source}

    def __setstate__(self, state: dict[str, Any]) -> None:
        mapped = type(state["source"]) is dict
        vars(self).update(state, source=mapped_at(state["source"]) if mapped else state["source"])

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"

    def _view(self, rows: Index) -> Self:
        view = object.__new__(type(self))
        vars(view).update(vars(self), _rows=rows)
        return view

    def _select(self, key: Any) -> Index:
        """The positions in the source that ``key`` picks."""
        # scikit-learn writes X[rows, ...].
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        whole = all(k is Ellipsis or (isinstance(k, slice) and k == slice(None)) for k in rest)
        rows = np.asarray(self._rows[first])
        if not whole or rows.ndim > 1 or len(rest) >= self.ndim or (first is Ellipsis and rest):
            raise IndexError(
                "An ImageArray is indexed by whole images only. To pick channels or pixels, read "
                "the images first: images.load(rows)[:, 0]."
            )
        return rows

"""A pretrained encoder as a scikit-learn transformer."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import nn

from privsub._input.types import Array, Column, Data
from privsub._persistence.fitting import fresh_fit, numbered_names
from privsub._persistence.onnx_hooks import OnnxHooks
from privsub._persistence.versions import State, Versioned, public
from privsub.deep._devices import seeded, training_device
from privsub.deep._encoders import Weights, fresh_encoder, output_width
from privsub.deep._inference import run_module
from privsub.deep._inputs import check_X, declare_inputs
from privsub.deep._own_modules import TakesModules
from privsub.deep._params import batch_size_for, check_batching
from privsub.deep._saving import pack_encoder, unpack_encoder


@public("privsub.deep")
class FrozenEncoder(Versioned, OnnxHooks, TransformerMixin, TakesModules):
    """Turn images into the embeddings of an encoder that is not trained any further.

    It hides nothing by itself. Its output is a table, on which :class:`~privsub.DisPNet` and the
    closed-form desensitizers train in seconds. A named encoder gives its ordinary features, which
    end in a ReLU.

    Parameters
    ----------
    encoder : str or torch.nn.Module, default="resnet18"
        A name that :func:`make_encoder` knows, or a module, which is copied.
    weights : str or path, default=None
        As in :func:`make_encoder`. A named encoder needs them; a module keeps its own by default.
    batch_size : int, default=64
        The number of images that are read at once.
    device : str, default="auto"
        As in :class:`~privsub.DisPNet`.
    num_workers : int, default=0
        The number of processes that read batches ahead.
    verbose : bool, default=False
        Show a progress bar in ``transform``.

    Attributes
    ----------
    encoder_ : torch.nn.Module
        The encoder with its weights.
    input_shape_ : tuple of int
        The shape of one row of ``X``.
    n_features_in_ : int
        ``X.shape[1]``, which for images is the number of channels.

    Examples
    --------
    >>> import numpy as np
    >>> from torch import nn
    >>> from privsub.deep import FrozenEncoder
    >>> FrozenEncoder(nn.AdaptiveAvgPool2d(2)).fit_transform(np.ones((5, 3, 32, 32))).shape
    (5, 12)
    """

    def __init__(
        self,
        encoder: str | nn.Module = "resnet18",
        *,
        weights: Weights = None,
        batch_size: int = 64,
        device: str = "auto",
        num_workers: int = 0,
        verbose: bool = False,
    ) -> None:
        self.encoder = encoder
        self.weights = weights
        self.batch_size = batch_size
        self.device = device
        self.num_workers = num_workers
        self.verbose = verbose

    def fit(self, X: Data, y: Column = None) -> Self:
        """Load the weights. Only the shape of ``X`` is used.

        Parameters
        ----------
        X : array-like or ImageArray of shape (n_rows, ...)
            The images.
        y : ignored
            Present for Pipelines.

        Returns
        -------
        self
        """
        with fresh_fit(self), seeded(0):
            check_batching(self.batch_size, self.num_workers)
            device = training_device(self.device)
            self._name_ = self.encoder if isinstance(self.encoder, str) else None
            if self._name_ is not None and self.weights is None:
                raise ValueError(
                    f"FrozenEncoder({self._name_!r}) has no weights, and would stay random. Pass "
                    "a file or a model's name, as in weights='timm/resnet18.a1_in1k'."
                )
            self.input_shape_ = check_X(self, X, reset=True).shape[1:]
            self.encoder_ = fresh_encoder(self.encoder, self.input_shape_, self.weights, "relu")
            self._n_features_out_ = output_width(self.encoder_, self.input_shape_, device)
        return self

    def transform(self, X: Data) -> Array:
        """Compute the embeddings, a batch at a time.

        Parameters
        ----------
        X : array-like or ImageArray of shape (n_rows, ...)
            Images of the shape seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
        """
        check_is_fitted(self)
        X = check_X(self, X, reset=False)
        return run_module(
            self.encoder_,
            X,
            lambda output: output.flatten(1),
            device=self.device,
            batch_size=batch_size_for(self.batch_size, len(X)),
            num_workers=self.num_workers,
            verbose=self.verbose,
        )

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the output columns ``frozenencoder0``, ``frozenencoder1`` and so on."""
        check_is_fitted(self)
        return numbered_names(self, self._n_features_out_, input_features)

    def __sklearn_tags__(self) -> Tags:
        return declare_inputs(super().__sklearn_tags__())

    def __getstate__(self) -> State:
        state = super().__getstate__()
        if "encoder_" in state:
            state["encoder_"] = pack_encoder(self.encoder_, self._name_)
        return state

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        self._unpack_given_modules()
        if "encoder_" in state:
            packed = vars(self)["encoder_"]
            self.encoder_ = unpack_encoder(packed, self._name_, self.input_shape_, "relu")

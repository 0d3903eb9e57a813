"""The estimator that trains a network with the DisP penalty.

``fit`` checks the rows (``_inputs``) and hands them to ``_training``. The network and its objective
are in ``_module``, and the two penalties in ``_loss`` and ``_kernel_penalty``. It holds a skorch
net and is not one, since a subclass fails scikit-learn's checks.
"""

import copy
from collections.abc import Callable
from operator import itemgetter
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from privsub._input.containers import off_device
from privsub._input.parameters import check_choice
from privsub._input.types import Array, Column, Data
from privsub._persistence.fitting import fresh_fit, numbered_names
from privsub._persistence.versions import State, public
from privsub.deep._callbacks import PREFIX, nested_params, with_params
from privsub.deep._checkpoint import epoch_record
from privsub.deep._inference import run_module
from privsub.deep._inputs import check_ids, check_X, declare_inputs, training_rows
from privsub.deep._module import released
from privsub.deep._own_modules import TakesModules
from privsub.deep._params import (
    PRESETS,
    DisPParams,
    Preset,
    check_params,
)
from privsub.deep._saving import pack_net, unpack_net
from privsub.deep._training import inference_net, train

_BOOKKEEPING = ("train_batch_count", "valid_batch_count", "train_loss_best", "valid_loss_best")


@public("privsub")
class DisPNet(ClassifierMixin, DisPParams, TakesModules):
    """A neural classifier whose ``transform`` gives scores that hide the private label.

    It is trained with two penalties. DisP, for "disentangling private classes" (Tartaglione,
    Gennari and Grangetto, 2022), stops the classifier leaning on the private label. A kernel
    penalty makes the private classes look alike within each utility class. The scores serve that
    one task. Audit them before a release.

    The loss is ``eta * cross_entropy + gamma_mem * R_mem + gamma_batch * R_batch + gamma_hide *
    R_hide``.

    Parameters
    ----------
    encoder : str or torch.nn.Module, default="mlp"
        ``"mlp"``, ``"small_conv"``, ``"resnet18"`` or another name that
        :func:`privsub.deep.make_encoder` knows, or a module that maps a float32 batch to features.
        A module is copied, and its width is inferred. Only ``"mlp"`` standardises ``X``.
        One that starts with ``nn.Embedding`` gets ``X`` as whole-number token ids.
    gamma : float, default=0.1
        The strength of the protection: at 0 there is none. It weights both terms of DisP, which
        are measured even at 0, and sets ``gamma_hide``.
    gamma_mem, gamma_batch : float, default=None
        The weight of the memory term and of the batch term, each in place of ``gamma``.
    gamma_hide : float or "auto", default="auto"
        The weight of :class:`privsub.deep.KernelPenalty`; ``"auto"`` is ``10 * gamma``. At 0 the
        paper's penalty is left alone, which is for reproducing it and hides nothing.
    output : {"auto", "bottleneck", "log_odds"}, default="auto"
        What ``transform`` gives, and ``gamma_hide`` acts on: the encoder's normalised features,
        or the log-odds of each utility class against the first. ``"auto"`` is the second unless
        ``gamma_hide`` is 0, since a wide bottleneck stays much more readable. With both, no class
        is called over 100 times less likely than the likeliest.
    eta : float, default=1.0
        The weight of the cross-entropy.
    beta : float, default=0.1
        The weight of the newest batch in the penalty's memory.
    balance : bool, default=False
        Add ``log P(utility class | private class)`` to the logits in training, so that reading
        the private class gains the network nothing (Hong and Yang, 2021).
    oversample : float, default=0.0
        Draw rare pairs of a utility and a private class more often: a pair of ``n`` rows in
        proportion to ``n ** (1 - oversample)``. 0 draws each row once an epoch.
    augment : callable or torch.nn.Module, default=None
        Applied to each training batch, on the device, such as :class:`privsub.deep.RandomWarp`.
    weights : str or path, default=None
        The encoder's first weights: a file, or a name such as ``"timm/resnet18.a1_in1k"``.
    activation : {"tanh", "relu"}, default="tanh"
        The last activation of a named image encoder, before its pooling. With ``"relu"``, as in
        the paper, the tanh comes after the pooling and no feature is negative.
    logit_scale : float, default=8.0
        Multiplies the logits, since features of norm 1 train slowly without it.
    max_epochs : int, default=30
        The most passes over the training rows.
    batch_size : int or "auto", default="auto"
        ``"auto"`` is a tenth of the rows, between 64 and 256; without ``gamma_hide``, a
        sixteenth, between 16 and 128.
    optimizer : {"adamw", "adam", "sgd"} or callable, default="adamw"
        A callable, such as ``torch.optim.RMSprop`` or a ``functools.partial`` of it, is called
        as ``optimizer(parameters, lr=lr)``; ``momentum`` and ``weight_decay`` are then unused.
    lr : float, default=0.003
        The learning rate: the peak of one cycle, or else the first.
    momentum : float, default=0.9
        SGD's momentum, or Adam's first beta.
    weight_decay : float, default=0.05
        It suits AdamW; SGD and Adam need far less, such as 1e-4.
    schedule : {"one_cycle", "plateau", "step", "constant"}, default="one_cycle"
        ``"plateau"`` divides the learning rate by 10 whenever the validation loss, or without
        one the training loss, has not fallen for ``patience`` epochs. ``"step"`` divides it by
        10 for the last fifth of the epochs. An ``LRScheduler`` among ``callbacks`` takes the
        place of ``"one_cycle"``.
    patience : int, default=10
        See ``schedule``.
    min_lr : float, default=1e-5
        With ``schedule="plateau"``, training stops when the learning rate drops below this.
    validation_fraction : float, default=None
        The share of rows, or of ``groups``, held out for validation unless ``fit`` gets ``X_val``.
    restore_best : bool, default=True
        With a validation set, end with the weights of the epoch of lowest validation loss.
        A callback with ``load_best=True`` decides in its place. The hiding comes in between 15%
        and 55% of the first 30 epochs, and no epoch is kept, or stops the run, before it is whole.
    callbacks : list of skorch callbacks, default=None
        They are copied; the copies are in ``net_.callbacks_``. ``set_params`` and a search
        reach them as ``callbacks__name__parameter``. They see the utility classes as 0, 1, 2 and
        so on. One of your own ends training by setting ``net.finished = True``, and
        ``max_epochs`` also counts the epochs that ``LoadInitState`` loads.
    checkpoint : str or path, default=None
        A folder where the run is saved after each epoch. A later ``fit`` with the same
        parameters and data resumes it; any other run gets a file of its own. Of your own
        callbacks, it keeps the attributes that end in an underscore and are plain data or have a
        ``state_dict``. Lazy images are known by their labels and a sample of 32, and functions by
        their names: empty the folder if you change only those, or a callback of your own.
    sensitive_type : {"auto", "categorical", "continuous"} or list of them, default="auto"
        The type of each private column. A continuous one is cut into five quantile bins.
    device : str, default="auto"
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``; ``"auto"`` takes a GPU if there is one. A fitted
        model falls back to the CPU where its GPU is absent.
    mixed_precision : bool or "auto", default="auto"
        Train in bfloat16, or in scaled float16 on older GPUs. ``"auto"`` does so on CUDA only.
        An optimiser that needs a closure, such as LBFGS, never trains in float16.
    num_workers : int, default=0
        The number of processes that read batches ahead, for images that are slow to decode.
    verbose : bool, default=False
        Show a bar with each batch's progress. Without it, a long fit shows only a clock.
    random_state : int, RandomState or None, default=None
        An integer gives one result on the CPU, for a given machine and number of threads.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The utility classes.
    history_ : list of dict
        One entry for each epoch, for ``pandas.DataFrame``: ``epoch``, ``lr``, ``dur`` (seconds),
        ``train_loss``, ``train_accuracy``, ``train_r_mem``, ``train_r_batch``, their unweighted
        sum ``train_r``, with ``gamma_hide`` ``train_r_hide``, the same with ``valid_``, and
        whatever callbacks record.
    best_epoch_ : int
        The epoch whose weights the model has, counted from 1.
    net_ : skorch.NeuralNetClassifier
        The trained net. Its ``module_`` maps a batch to ``(logits, bottleneck)``.
    input_shape_ : tuple of int
        The shape of one row of ``X``.
    n_features_in_ : int
        ``X.shape[1]``, which for images is the number of channels.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, where ``X`` had them.

    Examples
    --------
    >>> import numpy as np
    >>> from privsub import DisPNet
    >>> random = np.random.default_rng(0)
    >>> y, private = random.integers(2, size=(2, 300))
    >>> X = random.normal(size=(300, 2)) + 8 * np.column_stack([y, private])
    >>> model = DisPNet(max_epochs=10, random_state=0).fit(X, y, sensitive_features=private)
    >>> model.score(X, y)
    1.0
    >>> model.transform(X).shape
    (300, 1)
    """

    __metadata_request__fit: ClassVar = {"sensitive_features": True, "groups": True}

    input_shape_: tuple[int, ...]

    @classmethod
    def from_preset(cls, name: Preset, **params: Any) -> Self:
        """Make an unfitted model from a named recipe.

        Parameters
        ----------
        name : str
            ``"biased_mnist_balanced"``, our most accurate recipe for that data, which hides the
            colour. The others reproduce the paper with ``gamma_hide=0``, and are not for a
            release: ``"biased_mnist"``, ``"celeba"`` and ``"sfr"``, which need a GPU, and
            ``"biased_mnist_cpu"``.
        **params
            Parameters that replace the recipe's.

        Returns
        -------
        DisPNet

        Examples
        --------
        >>> from privsub import DisPNet
        >>> DisPNet.from_preset("sfr", gamma=0.2).encoder
        'densenet121'
        """
        check_choice("name", name, PRESETS)
        return cls(**copy.deepcopy(PRESETS[name]) | params)

    def get_params(self, deep: bool = True) -> State:
        """Get the parameters; with ``deep``, also those of each callback."""
        return super().get_params(deep) | (nested_params(self.callbacks) if deep else {})

    def set_params(self, **params: object) -> Self:
        """Set parameters, among them ``callbacks__name`` and ``callbacks__name__parameter``."""
        nested = {key: params.pop(key) for key in list(params) if key.startswith(PREFIX)}
        super().set_params(**params)
        if nested:
            self.callbacks = with_params(self.callbacks, nested)
        return self

    def fit(
        self,
        X: Data,
        y: Column,
        *,
        sensitive_features: Column = None,
        groups: Column = None,
        X_val: Data | None = None,
        y_val: Column = None,
        sensitive_features_val: Column = None,
        sample_weight: Column = None,
    ) -> Self:
        """Train a new network.

        Parameters
        ----------
        X : array-like or ImageArray
            A table of shape (n_rows, n_features), or images of shape (n_rows, n_channels,
            height, width) or (n_rows, height, width). An ``ImageArray`` is read batch by batch.
        y : array-like of shape (n_rows,)
            The utility classes.
        sensitive_features : array-like of shape (n_rows,) or (n_rows, n_labels)
            The private label, which is required. With several columns, the penalty is the mean
            of theirs. A row where it is missing trains the classifier, and not the penalty.
        groups : array-like of shape (n_rows,), default=None
            Rows of one group, such as a patient, stay on one side of the validation split.
        X_val, y_val, sensitive_features_val : array-like, default=None
            A validation set, in place of ``validation_fraction``.
        sample_weight : array-like of shape (n_rows,), default=None
            Each epoch draws the rows in proportion to it.

        Returns
        -------
        self
        """
        with fresh_fit(self):
            check_params(self)
            rows, valid, self.classes_, groups = training_rows(
                self,
                X,
                y,
                sensitive_features,
                groups,
                sample_weight,
                (X_val, y_val, sensitive_features_val),
            )
            self.net_, self._layout_, self.best_epoch_ = train(self, rows, valid, groups)
            self.history_ = [
                {key: value for key, value in record.items() if key not in _BOOKKEEPING}
                for record in map(epoch_record, self.net_.history)
            ]
        return self

    def transform(self, X: Data) -> Array:
        """Compute the log-odds, or the normalised bottleneck: see ``output``.

        Parameters
        ----------
        X : array-like or ImageArray
            Rows of the shape seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
            Float32 for images and float32 tables, and otherwise float64. The bottleneck's rows
            have norm 1, and the log-odds have one column fewer than there are classes.
        """
        check_is_fitted(self)
        output = self._layout_["module"]["output"]
        return self._run(X, lambda results: released(output, *results))

    def predict(self, X: Data) -> Array:
        """Predict the utility class.

        Parameters
        ----------
        X : array-like or ImageArray
            Rows of the shape seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        codes = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def predict_proba(self, X: Data) -> NDArray[np.float64]:
        """Estimate the probability of each utility class.

        Parameters
        ----------
        X : array-like or ImageArray
            Rows of the shape seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of ``classes_``. With ``balance=True``, they are the probabilities in a
            population where all utility classes are equally common in each private class.
        """
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Data) -> NDArray[np.float64]:
        """Compute the logarithm of :meth:`predict_proba`, without underflow.

        Parameters
        ----------
        X : array-like or ImageArray
            Rows of the shape seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return log_softmax(self._run(X, itemgetter(0)).astype(np.float64), axis=1)

    def score(self, X: Data, y: Column, sample_weight: Column = None) -> float:
        """The accuracy of :meth:`predict` on these rows."""
        return super().score(X, off_device(y), sample_weight=off_device(sample_weight))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the output columns ``dispnet0``, ``dispnet1`` and so on."""
        check_is_fitted(self)
        module = self._layout_["module"]
        wide = module["output"] == "bottleneck"
        n_outputs = module["n_features"] if wide else module["n_targets"] - 1
        return numbered_names(self, n_outputs, input_features)

    def _run(self, X: Data, pick: Callable[[tuple[Tensor, Tensor]], Tensor]) -> Array:
        check_is_fitted(self)
        module, rows = self.net_.module_, check_X(self, X, reset=False)
        check_ids(rows, module.n_ids)
        output = run_module(
            module,
            rows,
            pick,
            device=self.device,
            batch_size=self.net_.batch_size,
            num_workers=self.num_workers,
            standardizes=self._layout_["encoder"] == "mlp",
        )
        self.net_.device = str(module.head.weight.device)
        return output

    def _drop_class_statistics(self) -> None:
        self.net_ = inference_net(self.net_.module_, nn.Identity(), self.net_.batch_size)
        self._layout_["criterion"] = None
        self.history_ = []

    def __sklearn_tags__(self) -> Tags:
        return declare_inputs(super().__sklearn_tags__())

    def __getstate__(self) -> State:
        state = super().__getstate__()
        if "net_" in state:
            state["net_"] = pack_net(self.net_, self._layout_)
        return state

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        self._unpack_given_modules()
        if "net_" in state:
            self.net_ = unpack_net(vars(self)["net_"], self._layout_, self.input_shape_)

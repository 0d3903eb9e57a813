"""GeneralDesensitizer for single rows: a small network, whose output is alike in every class.

The network reads principal components, and learns a narrow code that explains the structure which
all classes share. A kernel penalty matches the classes' codes, but only as finely as a batch can
show. Any finer detail could still leak, so each code is then moved onto a few prototypes.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from privsub._input.types import Array
from privsub._utils.statistics import fix_signs, leading_axes
from privsub.desensitizers._general import recipe
from privsub.desensitizers._general.components import Components, make_targets, principal_components
from privsub.desensitizers._general.maps import Encoder, EncoderWeights, Prototypes, forward
from privsub.desensitizers._general.recipe import PrivateColumn, TrainingRows, draw_rows

_N_HIDDEN = 128
_LEAST_MEMBERS = 3
# Halfway to white, so that the network can find a faint direction without leaning on noise.
_INPUT_WHITENING = 0.5


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters, once checked."""

    output: str
    n_components: int | str
    strength: float
    n_prototypes: int | str | None
    n_steps: int
    device: str
    progress: bool | None


def fit_encoder(
    sample: TrainingRows,
    columns: Sequence[PrivateColumn],
    settings: Settings,
    rng: np.random.Generator,
) -> Encoder:
    weights = sample.weights
    components = principal_components(
        sample.X, weights, recipe.n_inputs(len(weights), settings.n_components), draw_seed(rng)
    )
    width = _width(len(components.variances), sample.X.shape, settings)
    gains = components.gains(_INPUT_WHITENING)
    inputs = components.scores * gains
    if settings.strength > 0:
        network = _trained(inputs, components, columns, weights, width, settings, rng)
    else:
        network = _linear_network(np.eye(len(gains), width))

    code = forward(inputs, network)
    mean = weights @ code
    whitening = recipe.output_whitening(settings.n_components)
    rotation = _output_axes(code - mean, components.scores, weights, whitening)
    network["linear"] = network["linear"] @ rotation
    network["output"] = network["output"] @ rotation
    mean = mean @ rotation

    prototypes = None
    if count := _n_prototypes(columns, settings):
        # With noise, a prototype whose members are all alike is still not their code.
        noisy = inputs + 0.1 * rng.standard_normal(inputs.shape)
        code = forward(noisy, network) - mean
        prototypes = _fit_prototypes(code, weights, count, settings.strength, draw_seed(rng))
    axes = components.axes * gains
    return {
        "kind": "code",
        "scaler": components.scaler,
        "axes": axes,
        "offset": components.mean @ axes,
        "network": network,
        "mean": mean,
        "prototypes": prototypes,
    }


def _width(rank: int, shape: tuple[int, ...], settings: Settings) -> int:
    if isinstance(settings.n_components, str):
        return recipe.code_width(shape[0], rank, settings.strength)
    if settings.n_components > rank:
        raise ValueError(
            f"n_components={settings.n_components} is more than the {rank} direction(s) in which "
            f"X varies, with {shape[0]} sample(s) of {shape[1]} feature(s). Lower it, or pass "
            "'auto'."
        )
    return settings.n_components


def _trained(
    inputs: Array,
    components: Components,
    columns: Sequence[PrivateColumn],
    weights: Array,
    width: int,
    settings: Settings,
    rng: np.random.Generator,
) -> EncoderWeights:
    # Imported here, so that a fitted model works without torch.
    from privsub.desensitizers._general.training import Penalty, TrainingData, train_encoder

    strength = settings.strength
    targets = make_targets(components, columns, weights, min(strength, 1), rng)
    variances, _ = leading_axes(targets, weights, width)
    # The best code then explains a variance of 1, so one penalty weight serves any data.
    targets /= np.sqrt(max(variances.sum(), 1e-12))
    data = TrainingData(
        inputs=inputs,
        targets=targets,
        penalties=[
            Penalty(c.values, c.known, recipe.penalty_weight(c, settings.n_components, strength))
            for c in columns
        ],
        noise=recipe.input_noise(strength),
        wide=recipe.is_wide(settings.n_components),
        next_batch=partial(draw_rows, weights, recipe.batch_size(width), rng),
    )
    return train_encoder(
        _random_network(inputs.shape[1], width, rng),
        data,
        n_steps=settings.n_steps,
        seed=draw_seed(rng),
        device=settings.device,
        progress=settings.progress,
    )


def _random_network(n_inputs: int, width: int, rng: np.random.Generator) -> EncoderWeights:
    def layer(fan_in: int, *shape: int) -> Array:
        return rng.uniform(-1, 1, shape) / np.sqrt(fan_in)

    return {
        "linear": layer(n_inputs, n_inputs, width),
        "hidden": layer(n_inputs, n_inputs, _N_HIDDEN),
        "hidden_bias": layer(n_inputs, _N_HIDDEN),
        "output": layer(_N_HIDDEN, _N_HIDDEN, width),
    }


def _linear_network(linear: Array) -> EncoderWeights:
    """A network of the usual form, whose one hidden unit does nothing."""
    n_inputs, width = linear.shape
    return {
        "linear": linear,
        "hidden": np.zeros((n_inputs, 1)),
        "hidden_bias": np.zeros(1),
        "output": np.zeros((1, width)),
    }


def _output_axes(code: Array, scores: Array, weights: Array, whitening: float) -> Array:
    """Make the code's columns uncorrelated, and order them by how much of X they explain."""
    variances, axes = leading_axes(code, weights, code.shape[1])
    whitener = axes / np.sqrt(np.maximum(variances, 1e-10 * variances[0]))
    explained = (code @ whitener).T @ (scores * weights[:, None])
    turn, spreads, _ = np.linalg.svd(explained, full_matrices=False)
    return fix_signs(whitener @ turn) * (spreads / spreads.mean()) ** (1 - whitening)


def _n_prototypes(columns: Sequence[PrivateColumn], settings: Settings) -> int:
    if settings.strength == 0 or settings.n_prototypes is None:
        return 0
    if isinstance(settings.n_prototypes, str):
        return recipe.n_prototypes(columns, settings.n_components, settings.strength)
    return settings.n_prototypes


def _fit_prototypes(
    code: Array, weights: Array, count: int, strength: float, seed: int
) -> Prototypes:
    count = min(count, max(len(code) // 4, 2))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # prototypes that coincide do no harm
        clusters = KMeans(count, n_init=3, random_state=seed).fit(code, sample_weight=weights)
    # A prototype of one or two rows would be little else than those rows.
    sizes = np.bincount(clusters.labels_, minlength=count)
    shared = sizes >= min(_LEAST_MEMBERS, sizes.max())
    return {
        "points": clusters.cluster_centers_[shared],
        "reach": max(recipe.reach(count, strength) * float(clusters.inertia_), 1e-3),
        "share": min(strength, 1.0),
    }


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31 - 1))

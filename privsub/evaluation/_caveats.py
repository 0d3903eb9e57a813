"""What qualifies an audit's figures, and whatever it left out, in words."""

from collections.abc import Sequence

import numpy as np

from privsub._compose.steps import Steps
from privsub._input.features.reduction import Pixels
from privsub._input.label import Label
from privsub._input.types import Array
from privsub._measures.estimate import Avoidance
from privsub.evaluation._assessment import Assessment
from privsub.evaluation._release import Release
from privsub.evaluation._splits import Split, too_few_rows
from privsub.evaluation._views import INDEX


def of_attacks(found: Assessment, split: Split) -> list[str]:
    """On one label. ``split`` has all the rows that its attackers could have had."""
    truth, fold = found.evidence.truth, found.evidence.fold
    name = truth.label.name
    results = found.evidence.results
    caveats = []
    if found.beats_chance([result for result in results if result.trial.view == INDEX]):
        caveats.append(
            f"The index of the released frame gives {name} away. It is shipped with the rows, so "
            "drop it before you release them."
        )
    if any(isinstance(result.leakage, Avoidance) for result in results):
        caveats.append(
            f"An attack on {name} scored far below chance. That is a leak, and is counted as one: "
            "an attacker can avoid its guesses. It happens on rows that fitted the desensitizer."
        )
    if detail := too_few_rows(truth.label, truth.groups):
        caveats.append(
            f"There are too few rows for firm figures on {name}: the test has {detail}. "
            "Attackers with more rows may do much better."
        )
    if len(fold.train) < len(split.train) or len(fold.test) < len(split.test):
        caveats.append(
            f"Some rows were left out of the attacks on {name}: they trained on at most "
            f"{len(fold.train):,} of {len(split.train):,} rows, and were tested on "
            f"{len(fold.test):,} of {len(split.test):,}. A larger max_rows uses more."
        )
    if capped := [result for result in found.fresh if result.n_train < len(fold.train)]:
        names = ", ".join(dict.fromkeys(result.attack for result in capped))
        caveats.append(
            f"Attacks on {name} that cannot take so many rows ({names}) trained on at most "
            f"{max(result.n_train for result in capped):,} of the {len(fold.train):,} that the "
            "others had."
        )
    if not found.findings["pooled rows"] and truth.groups is not None:
        caveats.append(
            f"Too few groups have several rows to measure what pooling them says of {name}."
        )
    return caveats


def of_release(release: Release, steps: Steps | None) -> list[str]:
    """On which output was attacked, and how much of it."""
    caveats = []
    if steps is not None and steps.guessed:
        caveats.append(
            "No step of the Pipeline is a desensitizer, so the audit had to guess which output is "
            f"released, and took that of {steps.describe() or 'no step'}. Name the step with step=."
        )
    if (whole := release.features.whole) is not None:
        reduced = "averaged down" if isinstance(whole, Pixels) else "folded down"
        caveats.append(
            f"Only the linear attack saw all {whole.shape[1]:,} released "
            f"{'pixels' if isinstance(whole, Pixels) else 'columns'}. The others saw them "
            f"{reduced} to "
            f"{release.features.values.shape[1]:,}, which can hide a faint leak that is not linear."
        )
    return caveats


def of_fitting(release: Release, labels: Sequence[Label], n_fit: int) -> list[str]:
    """On signs that the rows which fitted the estimator give their classes away."""
    if release.raw is None:
        return []
    n_columns = release.raw.features.values.shape[1]
    after = release.features.values
    if 0 < n_fit <= n_columns and 2 * after.shape[1] >= n_fit:
        return [
            f"The estimator was fitted on fewer rows than columns ({n_fit} x {n_columns}). "
            "After a linear eraser, such fitting rows give their classes away even to an attacker "
            "with no labels, so release only other rows."
        ]
    if not n_fit and any(_exactly_uncorrelated(after, label) for label in labels):
        return [
            "These look like the very rows that fitted the desensitizer, as the private label is "
            "exactly uncorrelated with them. Audit other rows: these mislead attackers and, with "
            "fewer rows than columns, give their classes away."
        ]
    return []


def _exactly_uncorrelated(features: Array, label: Label) -> bool:
    rows = np.flatnonzero(label.known)
    features, values = features[rows], label.values[rows]
    spread = features.std(axis=0)
    covariance = np.abs((values - values.mean()) @ (features - features.mean(axis=0))) / len(rows)
    return bool(spread.any() and (covariance <= 1e-5 * spread * values.std()).all())

"""Many rows of a new person: what a device's stream gives away, for each desensitizer.

    python -m benchmarks.streams [--source FOLDER] [--wisdm WISDM_ar_v1.1_transformed.csv]

A desensitizer is fitted on some people, and releases the rows of the others. Of each new person
and activity, the earlier half of the rows trains the attacker and the utility model, and the later
half tests them. The attacker names the person behind a bag of 30 rows. Leakage is the better of
privsub's own pooled attack and an independent one, which is written here.
"""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import privsub
from benchmarks import _tasks
from privsub.datasets import fetch_har

POOL = 30
N_BAGS = 150  # of each person
N_LANDMARKS = 200
METHODS = {
    "raw": lambda seed: privsub.NoDesensitizer(),
    "rdca": lambda seed: privsub.RDCADesensitizer(),
    "general": lambda seed: privsub.GeneralDesensitizer(random_state=seed),
    "strength-2": lambda seed: privsub.GeneralDesensitizer(strength=2, random_state=seed),
    "utility": lambda seed: privsub.UtilityDesensitizer(random_state=seed),
    "no-margin": lambda seed: privsub.UtilityDesensitizer(margin=None, random_state=seed),
    "dispnet": lambda seed: privsub.DisPNet(random_state=seed),
    "certified": lambda seed: privsub.CertifiedDesensitizer(random_state=seed),
}


@dataclass(frozen=True)
class Recordings:
    """Rows in the order of recording. ``fit`` marks those of the people who fit the model."""

    X: np.ndarray
    activity: np.ndarray
    person: np.ndarray
    fit: np.ndarray

    def release(self, model):
        """The new people's rows, from ``model`` fitted on the other people."""
        fit = self.fit
        model.fit(self.X[fit], self.activity[fit], sensitive_features=self.person[fit])
        return np.asarray(model.transform(self.X[~fit]), dtype=float)

    def true_activity(self):
        """The baseline: a release of the new people's activities and nothing else."""
        return pd.get_dummies(self.activity[~self.fit]).to_numpy(dtype=float)

    def measure(self, released, seed=0):
        """Accuracy on the activity, and the share of bags whose person is named."""
        activity, person = self.activity[~self.fit], self.person[~self.fit]
        earlier = earlier_half(activity, person)
        model = SVC(C=10).fit(released[earlier], activity[earlier])
        accuracy = model.score(released[~earlier], activity[~earlier])
        scorer = privsub.PrivacyAttackScorer(
            "kernel", metric="neg_balanced_accuracy", pool=POOL, random_state=seed
        )
        as_it_is = privsub.NoDesensitizer().fit(released)
        named = -scorer(as_it_is, released, activity, sensitive_features=person, groups=person)
        return accuracy, max(named, named_from_bags(released, person, earlier, seed))


def har(source):
    """People 1 to 19 fit, and 20 to 30 are new."""
    bunch = fetch_har(source)
    person = np.asarray(bunch.sensitive_features)
    return Recordings(bunch.data, np.asarray(bunch.target), person, person <= 19)


def wisdm(path):
    """People 1 to 22 fit, and 23 to 36 are new. A gap takes the median of the fitting rows."""
    table = pd.read_csv(path, na_values="?")
    person = table["user"].to_numpy()
    fit = person <= 22
    features = table.drop(columns=["UNIQUE_ID", "user", "class"])
    features = features.fillna(features[fit].median()).to_numpy()
    X = StandardScaler().fit(features[fit]).transform(features)
    return Recordings(X, pd.factorize(table["class"])[0], person, fit)


def earlier_half(activity, person):
    """Which rows are in the first half of their person's rows of that activity."""
    spells = pd.Series(0, index=range(len(person))).groupby([person, activity])
    return (spells.cumcount() < spells.transform("size") / 2).to_numpy()


def named_from_bags(released, person, earlier, seed=0):
    """The best accuracy of a logistic regression on any description of a bag."""
    rng = np.random.default_rng(seed)
    train, test = (_bags(person, session, rng) for session in (earlier, ~earlier))
    scores = []
    for description in _descriptions(released, earlier, seed):
        known, unknown = (np.sqrt(description[bags].mean(axis=1)) for bags in (train, test))
        centre, spread = known.mean(axis=0), np.sqrt(known.var(axis=0).mean()) or 1.0
        model = LogisticRegression(max_iter=1000).fit(
            (known - centre) / spread, person[train[:, 0]]
        )
        scores.append(model.score((unknown - centre) / spread, person[test[:, 0]]))
    return max(scores)


def _bags(person, session, rng):
    """Row numbers, with a bag of one person in each row."""
    owners = [np.flatnonzero(session & (person == one)) for one in np.unique(person)]
    return np.array(
        [rng.choice(rows, POOL, replace=len(rows) < POOL) for rows in owners for _ in range(N_BAGS)]
    )


def _descriptions(released, earlier, seed):
    """Each row as its nearest landmark, and as its similarities to the landmarks at two widths."""
    landmarks = np.unique(released[earlier].round(6), axis=0)
    if len(landmarks) > N_LANDMARKS:
        clusters = KMeans(N_LANDMARKS, n_init=1, random_state=seed).fit(released[earlier])
        landmarks = clusters.cluster_centers_
    distances = euclidean_distances(released, landmarks, squared=True).astype(np.float32)
    yield np.eye(len(landmarks), dtype=np.float32)[distances.argmin(axis=1)]
    variance = float(released[earlier].var(axis=0).sum()) or 1.0
    for sharpness in (1, 8):
        # The cap keeps subnormal numbers out, which would slow everything down.
        yield np.exp(-np.minimum(sharpness * distances / variance, 30))


def _row(name, sets, release, n_seeds):
    cells = []
    for recordings in sets:
        pairs = 100 * np.array(
            [recordings.measure(release(recordings, seed), seed) for seed in range(n_seeds)]
        )
        spreads = [f" ±{spread:.1f}" * (n_seeds > 1) for spread in pairs.std(axis=0)]
        cells.append(" / ".join(map("{:.1f}{}".format, pairs.mean(axis=0), spreads)))
    return [name, *cells]


def main():
    parser = _tasks.parser(__doc__)
    parser.add_argument("--wisdm", help="WISDM 1.1's file of transformed rows, as CSV")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    sets = {"HAR": har(options.source)} | ({"WISDM": wisdm(options.wisdm)} if options.wisdm else {})

    releases = {"the true activity": lambda recordings, seed: recordings.true_activity()} | {
        name: lambda recordings, seed, name=name: recordings.release(METHODS[name](seed))
        for name in options.methods
    }
    rows = [_row(name, sets.values(), release, options.seeds) for name, release in releases.items()]
    chance = [f"{100 / len(set(one.person[~one.fit])):.1f}" for one in sets.values()]
    _tasks.print_table(
        [f"activity % / named from {POOL} rows %", *sets], [*rows, ["chance", *chance]]
    )
    print(f"{time.process_time():.0f} CPU-seconds")


if __name__ == "__main__":
    main()

"""
Features for tasks not yet known
================================

A phone is to send motion features to a server without saying whose they are. Nobody tells
GeneralDesensitizer what the server will predict, and yet the activities stay apart while the
people mix. A search over ``strength`` draws the trade between the two.

UCI HAR (60 MB) is downloaded on first use. If you have its archive, set PRIVSUB_TEST_DATA to the
folder that holds it.
"""

import os

import matplotlib.pyplot as plt
import sklearn
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from privsub import GeneralDesensitizer, PrivacyAttackScorer, best_utility
from privsub.datasets import fetch_har

sklearn.set_config(enable_metadata_routing=True)
har = fetch_har(os.environ.get("PRIVSUB_TEST_DATA"), subjects=range(1, 9))

# The activity only scores each strength. The desensitizer never reads it.
hide = GeneralDesensitizer(n_steps=400, random_state=0)
strengths = [0, 0.25, 0.5, 1, 6]
search = GridSearchCV(
    Pipeline([("hide", hide), ("model", SVC(C=10))]),
    {"hide__strength": strengths},
    scoring={"utility": "balanced_accuracy", "privacy": PrivacyAttackScorer("svm")},
    refit=best_utility(min_privacy=0.85),
    cv=ShuffleSplit(1, test_size=0.4, random_state=0),
).fit(har.data, har.target, sensitive_features=har.sensitive_features)

_, (curve, *clouds) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
privacy = search.cv_results_["mean_test_privacy"]
utility = search.cv_results_["mean_test_utility"]
curve.plot(privacy, utility, "o-")
for strength, *point in zip(strengths, privacy, utility, strict=True):
    curve.annotate(strength, point, xytext=(-4, -14), textcoords="offset points")
curve.set(xlabel="privacy of the person", ylabel="accuracy on the activity", title="By strength")
curve.margins(0.1)

chosen = search.best_estimator_["hide"]
released = chosen.transform(har.data)
colours = {"activity": har.target, "person": har.sensitive_features}
for ax, (name, label) in zip(clouds, colours.items(), strict=True):
    ax.scatter(released[:, 1], released[:, 2], c=label, s=6, cmap="tab10", alpha=0.5)
    ax.set(xlabel="column 1", ylabel="column 2", title=f"Strength {chosen.strength}, by {name}")
plt.show()

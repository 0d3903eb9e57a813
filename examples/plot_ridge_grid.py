"""
A grid search over ridge
========================

The ridge is a utility setting, and no value of it makes RDCA private. A search that may
also choose UtilityDesensitizer finds candidates that are private enough.

UCI HAR (60 MB) is downloaded on first use. If you have its archive, set PRIVSUB_TEST_DATA to the
folder that holds it.
"""

import os

import matplotlib.pyplot as plt
import sklearn
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from privsub import (
    NoDesensitizer,
    PrivacyAttackScorer,
    RDCADesensitizer,
    UtilityDesensitizer,
    best_utility,
)
from privsub.datasets import fetch_har
from privsub.plotting import TradeoffDisplay

sklearn.set_config(enable_metadata_routing=True)
har = fetch_har(os.environ.get("PRIVSUB_TEST_DATA"), subjects=range(1, 6))

search = GridSearchCV(
    Pipeline([("hide", RDCADesensitizer()), ("model", SVC())]),
    [
        {"hide": [NoDesensitizer()]},
        {
            "hide": [RDCADesensitizer(), UtilityDesensitizer(random_state=0)],
            "hide__ridge": [0.01, 0.3, 10],
        },
    ],
    scoring={"utility": "accuracy", "privacy": PrivacyAttackScorer("svm")},
    refit=best_utility(min_privacy=0.9),
    cv=KFold(2, shuffle=True, random_state=0),
).fit(har.data, har.target, sensitive_features=har.sensitive_features)

TradeoffDisplay.from_search(search)
plt.show()

"""
A search over ridge and n_components
====================================

RDCA's full output still shows a non-linear attacker who is moving. Fewer components show less, and
cost accuracy. The ridge buys no privacy, but with many components it matters to the model that
follows. The rule here is to take the best accuracy on the activity among the candidates with a
privacy of at least 0.5, where 1 means that the attacker can only guess.

UCI HAR (60 MB) is downloaded on first use. If you have its archive, set PRIVSUB_TEST_DATA to the
folder that holds it.
"""

import os

import matplotlib.pyplot as plt
import sklearn
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from privsub import PrivacyAttackScorer, RDCADesensitizer, best_utility
from privsub.datasets import fetch_har
from privsub.plotting import TradeoffDisplay

sklearn.set_config(enable_metadata_routing=True)
har = fetch_har(os.environ.get("PRIVSUB_TEST_DATA"), subjects=range(1, 9))

search = GridSearchCV(
    Pipeline([("hide", RDCADesensitizer()), ("model", SVC(C=10))]),
    {"hide__ridge": [0, 10], "hide__n_components": [2, 5, 15, 60, 400]},
    scoring={"utility": "accuracy", "privacy": PrivacyAttackScorer()},
    refit=best_utility(min_privacy=0.5),
    cv=KFold(2, shuffle=True, random_state=0),
).fit(har.data, har.target, sensitive_features=har.sensitive_features)
print("Chosen:", search.best_params_)

TradeoffDisplay.from_search(search).ax_.set(ylabel="accuracy on the activity")
plt.show()

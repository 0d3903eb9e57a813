"""
A search over DisPNet's gamma
=============================

``gamma`` is how hard DisPNet works to make people look alike. At 0 it is an ordinary network, and
its features show who is moving. The rule here is to ask for a privacy of at least 0.8, where 1
means that the attacker can only guess, and then to take the best accuracy on the activity.

UCI HAR (60 MB) is downloaded on first use. If you have its archive, set PRIVSUB_TEST_DATA to the
folder that holds it.
"""

import os

import matplotlib.pyplot as plt
import sklearn
from sklearn.model_selection import GridSearchCV, KFold

from privsub import DisPNet, PrivacyAttackScorer, best_utility
from privsub.datasets import fetch_har
from privsub.plotting import TradeoffDisplay

sklearn.set_config(enable_metadata_routing=True)
har = fetch_har(os.environ.get("PRIVSUB_TEST_DATA"), subjects=range(1, 7))

search = GridSearchCV(
    DisPNet(random_state=0),
    {"gamma": [0, 0.01, 0.1, 0.5, 2]},
    scoring={"utility": "accuracy", "privacy": PrivacyAttackScorer()},
    refit=best_utility(min_privacy=0.8),
    cv=KFold(2, shuffle=True, random_state=0),
).fit(har.data, har.target, sensitive_features=har.sensitive_features)
print("Chosen:", search.best_params_)

TradeoffDisplay.from_search(search).ax_.set(ylabel="accuracy on the activity")
plt.show()

"""
Semeion: keep the digits 0 to 4, hide 5 to 9
============================================

Rows that were not in the fit, on the first two principal components of the output. The digits
0 to 4 stay apart, while 5 to 9 fall together. ``margin=None`` keeps each class a cloud; by default
most rows would collapse onto six points.

The digits are downloaded on first use. If you have their archive, set PRIVSUB_TEST_DATA to the
folder that holds it.
"""

import os

import matplotlib.pyplot as plt
from sklearn.model_selection import train_test_split

from privsub import UtilityDesensitizer
from privsub.datasets import fetch_semeion
from privsub.plotting import ProjectionDisplay

digits = fetch_semeion(os.environ.get("PRIVSUB_TEST_DATA"))
X, new, y, new_y, private, new_private = train_test_split(
    digits.data, digits.target, digits.sensitive_features, test_size=0.4, random_state=0
)

hide = UtilityDesensitizer(margin=None, random_state=0).fit(X, y, sensitive_features=private)
ProjectionDisplay.from_estimator(hide, new, new_y, sensitive_features=new_private)
plt.show()

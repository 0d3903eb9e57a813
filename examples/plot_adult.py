"""
Adult: the best decision under a limit on leakage
=================================================

Sex must not be readable above 53%, although income itself gives it away at 59%. One fit finds the
most accurate decision that provably meets the limit, and shows what other limits would cost.

The census is downloaded on first use. If you have its archive, set PRIVSUB_TEST_DATA to the
folder that holds it.
"""

import os

import matplotlib.pyplot as plt
from sklearn.metrics import accuracy_score
from sklearn.model_selection import train_test_split

from privsub import CertifiedDesensitizer, certify
from privsub.datasets import fetch_adult
from privsub.plotting import TradeoffDisplay

adult = fetch_adult(os.environ.get("PRIVSUB_TEST_DATA"), as_frame=True)
X, new, income, new_income, sex, new_sex = train_test_split(
    adult.data, adult.target, adult.sensitive_features, random_state=0
)

model = CertifiedDesensitizer(max_leakage=0.53, random_state=0)
model.fit(X, income, sensitive_features=sex)
print(model.certificate_)

# %%
# New rows need no label. On them, the best attacker stays under the limit.

decisions = model.predict(new)
print(f"Accuracy: {accuracy_score(new_income, decisions):.1%}")
print(f"Sex read from the true income: {certify(new_income, new_sex).observed:.1%}")
print(f"Sex read from the decision: {certify(decisions, new_sex).observed:.1%}")

TradeoffDisplay.from_estimator(model)
plt.show()

"""
HAR: hide the person, keep the activity
=======================================

Two desensitizers under the same attacks. RDCA stops a linear attacker on its fitting rows, and
little else. UtilityDesensitizer leaves about what the activity itself gives away.

UCI HAR (60 MB) is downloaded on first use. If you have its archive, set PRIVSUB_TEST_DATA to the
folder that holds it.
"""

import os

import matplotlib.pyplot as plt

from privsub import RDCADesensitizer, UtilityDesensitizer, audit
from privsub.datasets import fetch_har
from privsub.plotting import LeakageDisplay

har = fetch_har(os.environ.get("PRIVSUB_TEST_DATA"), subjects=range(1, 9))

_, axes = plt.subplots(2, figsize=(8, 7.5), layout="constrained")
for ax, model in zip(axes, (RDCADesensitizer(), UtilityDesensitizer()), strict=True):
    report = audit(
        model,
        har.data,
        har.target,
        sensitive_features=har.sensitive_features,
        attack=["linear", "kernel", "knn"],
    )
    LeakageDisplay.from_report(report, ax=ax)
    ax.set_title(f"{type(model).__name__}: activity accuracy {report.utility:.1%}")
plt.show()

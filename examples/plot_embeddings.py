"""
Embeddings in their own space
=============================

A vector index needs the same width and the same neighbours. With ``output="features"``,
GeneralDesensitizer moves each vector as little as it can to hide the private label. Neighbours
tend to share that label, so privacy always costs some of them.

The vectors here are made up, so nothing is downloaded: passages on 40 topics, by two kinds of
author who differ in general, and in how they treat each topic.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from privsub import GeneralDesensitizer, NoDesensitizer, PrivacyAttackScorer, RDCADesensitizer

rng = np.random.default_rng(0)
author = rng.choice([-1, 1], size=4000)
meaning = rng.normal(size=(40, 64))[rng.integers(40, size=4000)] + rng.normal(size=(4000, 64))
manner = 0.4 * rng.normal(size=64) + meaning @ rng.normal(size=(64, 64)) / 50
vectors = normalize(meaning + author[:, None] * manner)
known, new = vectors[:2500], vectors[2500:]


def neighbours(rows):
    return NearestNeighbors(n_neighbors=10, metric="cosine").fit(rows).kneighbors()[1]


models = {"raw": NoDesensitizer(), "RDCA": RDCADesensitizer(output="features")} | {
    f"strength {strength}": GeneralDesensitizer(output="features", strength=strength)
    for strength in (0.25, 1, 4)
}
scorer = PrivacyAttackScorer("kernel", metric="neg_balanced_accuracy")
_, ax = plt.subplots(figsize=(6.5, 4.2), layout="constrained")
for name, model in models.items():
    model.fit(known, sensitive_features=author[:2500])
    leakage = -scorer(model, new, sensitive_features=author[2500:])
    kept = neighbours(new)[:, :, None] == neighbours(model.transform(new))[:, None, :]
    recall = kept.any(axis=2).mean()
    ax.plot(leakage, recall, "o", color="C0" if name.startswith("strength") else "grey")
    offset = (0, -14 if name.startswith("strength") or name == "raw" else 8)
    ax.annotate(name, (leakage, recall), xytext=offset, textcoords="offset points", ha="center")
ax.axvline(0.5, color="grey", linestyle=":")
ax.set(xlabel="accuracy of the attack on the author", ylabel="recall of the ten nearest")
ax.set(title="Up and left is better")
ax.margins(0.12)
plt.show()

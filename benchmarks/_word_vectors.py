"""Word vectors with gender as the private label, and WordSim-353 as the task that is not known.

The set follows Ravfogel and others (2020). None of it is downloaded; the folder must hold

- ``vocab/``: that folder of spaCy's ``en_core_web_lg`` 3.8, which needs spaCy to read;
- ``voc.txt``: from ``data/embeddings`` of github.com/shauli-ravfogel/nullspace_projection;
- ``EN-WS-353-ALL.txt``: from ``data/word-sim`` of github.com/mfaruqui/eval-word-vectors.
"""

from functools import cache

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics.pairwise import paired_cosine_distances
from sklearn.preprocessing import normalize

WORDS_AT_EACH_END = 7500


@cache
def load(folder):
    """The words at the ends of the he-she direction, their end, and a scorer of a transform."""
    from spacy.vocab import Vocab

    vocab = Vocab().from_disk(folder / "vocab")

    def vectors(words):
        return np.array([vocab.get_vector(word) for word in words], dtype=float)

    words = (folder / "voc.txt").read_text("utf-8").split()
    candidates = vectors(filter(vocab.has_vector, words))
    he, she = vectors(["he", "she"])
    order = np.argsort(normalize(candidates) @ (he - she))
    X = candidates[np.concatenate([order[:WORDS_AT_EACH_END], order[-WORDS_AT_EACH_END:]])]

    lines = (folder / "EN-WS-353-ALL.txt").read_text("utf-8").lower().splitlines()
    first, second, ratings = zip(*map(str.split, lines), strict=True)

    def correlation(transform):
        distances = paired_cosine_distances(transform(vectors(first)), transform(vectors(second)))
        return spearmanr(-distances, np.array(ratings, dtype=float)).statistic

    return X, np.repeat([0, 1], WORDS_AT_EACH_END), correlation

"""
CMU Faces: what erasing sunglasses looks like
=============================================

``output="features"`` keeps the pixels, so the result is an image. Faces with and without
sunglasses now have the same mean, and yet the eye can often still tell. So can a non-linear model.

The faces are downloaded on first use. If you have their archive, set PRIVSUB_TEST_DATA to the
folder that holds it.
"""

import os

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import train_test_split

from privsub import RDCADesensitizer
from privsub.datasets import fetch_cmu_faces
from privsub.plotting import ImageDisplay

faces = fetch_cmu_faces(os.environ.get("PRIVSUB_TEST_DATA"))
X, new, sunglasses, wears = train_test_split(faces.data, faces.sensitive_features, random_state=0)
new = np.vstack([new[wears == kind][:4] for kind in (0, 1)])

hide = RDCADesensitizer(output="features").fit(X, sensitive_features=sunglasses)
ImageDisplay.from_estimator(hide, new, image_shape=faces.images.shape[1:], n_images=8)
plt.show()

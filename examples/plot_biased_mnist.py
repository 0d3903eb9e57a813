"""
Biased MNIST: read the digit, not its colour
============================================

In training, 99% of each digit's images have one background colour. In the test set the colour
says nothing. A plain network follows the colour; the balanced recipe reads the digit.

MNIST (12 MB) is downloaded on first use. If you have its four files, set PRIVSUB_TEST_DATA to
their folder.
"""

import os

import matplotlib.pyplot as plt
from sklearn.metrics import ConfusionMatrixDisplay

from privsub import DisPNet
from privsub.datasets import fetch_biased_mnist

source = os.environ.get("PRIVSUB_TEST_DATA")
train = fetch_biased_mnist(source=source, rho=0.99)
test = fetch_biased_mnist(source=source, subset="test")

# One short epoch each, which is too few to hide the colour as well.
# docs/results/disp.md has the figures for full runs.
rows = slice(25_000)
short = {"max_epochs": 1, "random_state": 0}
models = {
    "Plain": DisPNet("medium_conv", gamma=0, **short),
    "Balanced DisP": DisPNet.from_preset("biased_mnist_balanced", gamma_hide=0, **short),
}

figure = plt.figure(figsize=(9, 6.5), layout="constrained")
top, bottom = figure.subfigures(2, height_ratios=[1, 2.4])
for axes, name, part in zip(top.subplots(2, 10), ("train", "test"), (train, test), strict=True):
    for digit, ax in enumerate(axes):
        image = part.data[part.target == digit][0]
        ax.imshow((image.transpose(1, 2, 0) + 1) / 2)
        ax.set(xticks=[], yticks=[], ylabel=name if digit == 0 else None)

X_test, y_test = test.data[:3000], test.target[:3000]
for ax, (name, model) in zip(bottom.subplots(1, 2), models.items(), strict=True):
    colour = train.sensitive_features[rows]
    predicted = model.fit(train.data[rows], train.target[rows], sensitive_features=colour).predict(
        X_test
    )
    ConfusionMatrixDisplay.from_predictions(
        test.sensitive_features[:3000],
        predicted,
        normalize="true",
        include_values=False,
        im_kw={"vmin": 0, "vmax": 1},
        cmap="Blues",
        ax=ax,
    )
    title = f"{name}: {(predicted == y_test).mean():.0%} of digits right"
    ax.set(title=title, xlabel="predicted digit", ylabel="background colour")

plt.show()

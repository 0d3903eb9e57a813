"""CertifiedDesensitizer around DisPNet: trained on biased MNIST, attacked on the unbiased test set.

python -m benchmarks.certified_mnist [--source FOLDER] [--epochs 4]
"""

import numpy as np

from benchmarks import _strict, _tasks
from privsub import CertifiedDesensitizer, DisPNet
from privsub.datasets import fetch_biased_mnist


def main():
    parser = _tasks.parser(__doc__)
    parser.add_argument("--epochs", type=int, default=4)
    options = parser.parse_args()
    train, test = (fetch_biased_mnist(options.source, subset=name) for name in ("train", "test"))
    net = DisPNet.from_preset("biased_mnist_balanced", max_epochs=options.epochs)
    model = CertifiedDesensitizer(net, holdout=0.05, random_state=0)
    model.fit(train.data, train.target, sensitive_features=train.sensitive_features)
    print(f"Bound from biased training rows: {model.certificate_.bound:.1%}")
    model.recertify(test.data, sensitive_features=test.sensitive_features)
    print(f"Bound from the unbiased test set: {model.certificate_.bound:.1%}\n")

    digit, colour = np.asarray(test.target), np.asarray(test.sensitive_features)
    known, unknown = _strict.split(digit, colour, shares=(2, 3))
    rows = []
    for name, step in (("DisPNet's bottleneck", model.desensitizer_), ("its cells", model)):
        Z = step.transform(test.data)
        scores = (
            _strict.utility(Z, digit, known, unknown),
            _strict.leakage(Z, None, colour, known, unknown),
        )
        rows.append([name, *(f"{100 * score:.1f}" for score in scores)])
    _tasks.print_table(["released", "digit %", "colour %"], rows)


if __name__ == "__main__":
    main()

"""Reproduce the CelebA rows of the DisP paper's Tables IV and V, with Male as the private label.

python -m benchmarks.celeba FOLDER [--five-fold]
"""

import argparse
import os
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from benchmarks._disp_tables import add_options, run
from privsub.datasets import load_celeba


def main(argv: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default=os.environ.get("PRIVSUB_CELEBA"))
    parser.add_argument(
        "--targets", nargs="+", default=["Blond_Hair", "Eyeglasses", "Heavy_Makeup"]
    )
    parser.add_argument("--cache", action="store_true", help="decode each image only once")
    add_options(parser)
    args = parser.parse_args(argv)
    if not args.folder:
        parser.error("name your copy of CelebA, or set PRIVSUB_CELEBA (see docs/datasets.md)")

    def load(size: int) -> tuple[Bunch, dict[str, Any]]:
        celeba = load_celeba(
            args.folder, utility=args.targets[0], size=size, cache=args.cache, errors=args.errors
        )
        if unknown := set(args.targets) - set(celeba.attributes.drop(columns="Male")):
            parser.error(f"--targets has {unknown}; choose from {list(celeba.attributes)}")
        return celeba, {name: celeba.attributes[name].to_numpy(int) for name in args.targets}

    return run("celeba", 224, load, args)


if __name__ == "__main__":
    main()

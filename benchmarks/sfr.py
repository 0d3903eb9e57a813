"""Reproduce the SFR rows of the DisP paper's Tables IV and V, with sex as the private label.

python -m benchmarks.sfr FOLDER [--five-fold]
python -m benchmarks.sfr --stand-in chest_xray.zip

The stand-in is other radiographs with other labels, so its figures are not figures for SFR.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from benchmarks._chest_xray import stand_in_folder
from benchmarks._disp_tables import add_options, run
from privsub.datasets import load_sfr


def main(argv: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default=os.environ.get("PRIVSUB_SFR"))
    parser.add_argument("--stand-in", type=Path, metavar="ZIP", help="a ChestX-ray14 sample")
    add_options(parser)
    args = parser.parse_args(argv)
    if not (args.folder or args.stand_in):
        parser.error("name your copy of SFR, or set PRIVSUB_SFR (see docs/datasets.md)")

    def load(size: int) -> tuple[Bunch, dict[str, Any]]:
        folder = stand_in_folder(args.stand_in) if args.stand_in else args.folder
        sfr = load_sfr(folder, size=size, errors=args.errors)
        return sfr, {"finding (stand-in)" if args.stand_in else "pneumonia": sfr.target}

    return run("sfr", 448, load, args)


if __name__ == "__main__":
    main()

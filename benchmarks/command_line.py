"""``privsub transform`` on a large file, beside the plain pandas loop that a user would write.

python -m benchmarks.command_line [--gigabytes 1]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._tasks import print_table

# It takes the file to be clean and writes nothing. Like the command, it keeps skops from loading
# torch and Dask, which would flatter the ratios.
PLAIN_LOOP = """
import sys
for name in ("torch", "dask"):
    sys.modules[f"sklearn.externals.array_api_compat.{name}"] = None
import pandas, skops.io
path, data = sys.argv[1:]
model = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
for chunk in pandas.read_csv(data, chunksize=16_000):
    model.transform(chunk[model.feature_names_in_])
"""


def table(n_rows):
    rng = np.random.default_rng(0)
    sex, task = rng.integers(2, size=(2, n_rows))
    X = rng.normal(size=(n_rows, 30)) + np.outer(sex, np.eye(30)[0]) + np.outer(task, np.eye(30)[1])
    return (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(sex=sex, task=task, town=rng.choice(["Ely", "York"], n_rows))
    )


def run(*arguments):
    """The CPU seconds and the peak megabytes of a new Python process."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1)
    options = parser.parse_args()
    header, body = table(5000).to_csv(index=False).split("\n", 1)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        data, model, output = (Path(folder, name) for name in ("data.csv", "m.skops", "z.parquet"))
        table(2000).to_csv(data, index=False)
        run("-m", "privsub", "fit", data, "--private", "sex", "--utility", "task", "-o", model)
        first_row = body.partition("\n")[0] + "\n"
        for gigabytes in (0, options.gigabytes / 10, options.gigabytes):
            with data.open("w") as file:
                file.write(header + "\n" + first_row)
                file.writelines([body] * round(gigabytes * 1e9 / len(body)))
            seconds, megabytes = run("-m", "privsub", "transform", model, data, "-o", output)
            plain_seconds, plain_megabytes = run("-c", PLAIN_LOOP, model, data)
            rows.append(
                [
                    f"{gigabytes:g} GB" if gigabytes else "one row",
                    f"{seconds:.1f}",
                    f"{seconds / plain_seconds:.2f}",
                    f"{megabytes:.0f}",
                    f"{plain_megabytes:.0f}",
                ]
            )
    print_table(["CSV file", "CPU seconds", "times the loop's", "peak MB", "the loop's"], rows)


if __name__ == "__main__":
    main()

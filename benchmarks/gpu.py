"""Run the CUDA tests, the paper's biased-MNIST recipe and the GPU timings, and write the tables.

python -m benchmarks.gpu [--scale toy] [--minutes N] [--source FOLDER] [--output FOLDER]

A GPU may be at hand only briefly, so what matters most comes first: the tests, and the paper's
network with and without its penalty. The output folder keeps what is done, and the same command
takes up where the last one stopped. It exits with 75 if --minutes ends it early.
"""

import math
import os
import subprocess
import sys
import time
from pathlib import Path

import torch

from benchmarks import _tasks
from benchmarks.biased_mnist import UNFINISHED

# Kept free at the end, for an epoch that has begun and the attacks on its model, or the timings.
SPARE_MINUTES = 2


def steps(args):
    """The title of each step, the arguments of its Python process, and the file of its result."""
    tests = ["pytest", "-q", "-m", "cuda", "-rfE"]
    timings = ["benchmarks.gpu_timings", "--scale", args.scale]
    mnist = ["benchmarks.biased_mnist", "--scale", args.scale, "--output", args.output]
    if args.source:
        mnist += ["--source", args.source]
    table = args.output / f"biased-mnist-{args.scale}.txt"
    return [
        ("CUDA tests", tests, None),
        ("Biased MNIST at gamma 0 and 0.1", [*mnist, "--models", 2], table),
        ("Timings", timings, None),
        ("Biased MNIST", mnist, table),
    ]


def run(arguments):
    """Run a module, and return its exit status and what it printed, which is shown meanwhile."""
    command = [sys.executable, "-u", "-m", *map(str, arguments)]
    # SciPy reads this on import, and keeping a table on the GPU needs it.
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    lines = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    return process.returncode, "".join(lines)


def main():
    parser = _tasks.parser(__doc__.splitlines()[0])
    add = parser.add_argument
    add("--scale", choices=["paper", "toy"], default="paper", help="'toy' also runs on a CPU")
    add("--minutes", type=float, default=math.inf, help="stop within this time")
    add("--output", type=Path, default=Path("build/gpu"))
    args = parser.parse_args()
    if torch.cuda.is_available():
        machine = torch.cuda.get_device_name()
    elif args.scale == "toy":
        machine = "no GPU: the CUDA tests skip, and the CPU stands in"
    else:
        sys.exit(
            f"No GPU: PyTorch {torch.__version__} sees no CUDA device, so nothing was run. "
            "`make gpu SCALE=toy` tries the same steps at toy size on the CPU."
        )
    args.output = args.output / args.scale
    args.output.mkdir(parents=True, exist_ok=True)

    deadline = time.monotonic() + 60 * (args.minutes - SPARE_MINUTES)
    results, sections, failed = args.output / "results.md", [], []
    for title, arguments, table in steps(args):
        section = args.output / f"{title.lower().replace(' ', '-')}.md"
        if not section.exists():
            left = (deadline - time.monotonic()) / 60
            print(f"\n== {title} ==", flush=True)
            limit = ["--minutes", left] if table else []
            status, printed = run(arguments + limit) if left > 0 else (UNFINISHED, "")
            if status == UNFINISHED:
                print(f"Out of time. What is done is in {results}; run the command again to go on.")
                break
            if status:  # The other steps still make use of the GPU.
                failed.append(title)
                continue
            result = table.read_text() if table else printed
            text = f"## {title}\n\nPyTorch {torch.__version__}, {machine}.\n\n```\n{result}```\n"
            section.with_suffix(".part").write_text(text)
            section.with_suffix(".part").replace(section)
        sections.append(section.read_text())
        results.write_text("\n".join(sections))
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}. The other steps are kept in {results}.")
    if len(sections) < len(steps(args)):
        sys.exit(UNFINISHED)
    print(f"\nAll done: {results}. Delete its folder to run everything anew.")


if __name__ == "__main__":
    main()

"""Run the CUDA tests, the GPU timings and the paper's biased-MNIST recipe, and write the tables.

python -m benchmarks.gpu [--scale toy] [--pieces N] [--source FOLDER] [--output FOLDER]

The work comes in pieces of under 10 minutes, and the output folder keeps what is done, so the same
command takes up where the last one stopped. It exits with 75 if --pieces ends it early.
"""

import math
import os
import subprocess
import sys
from pathlib import Path

import torch

from benchmarks import _tasks
from benchmarks.biased_mnist import UNFINISHED

# No epoch begins after this. The rest of the 10 is for the last one and the attacks on its model.
TRAINING_MINUTES = 7


def steps(args):
    """The title of each step, the arguments of its Python process, and the file of its result."""
    tests = ["pytest", "-q", "-m", "cuda", "-rfE"]
    timings = ["benchmarks.gpu_timings", "--scale", args.scale]
    mnist = ["benchmarks.biased_mnist", "--scale", args.scale, "--output", args.output]
    mnist += ["--minutes", TRAINING_MINUTES]
    if args.source:
        mnist += ["--source", args.source]
    return [
        ("CUDA tests", tests, None),
        ("Timings", timings, None),
        ("Biased MNIST", mnist, args.output / f"biased-mnist-{args.scale}.txt"),
    ]


def run_piece(arguments):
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
    add("--pieces", type=int, default=math.inf, help="stop after this many pieces")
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

    n_pieces = 0
    sections = []
    for title, arguments, table in steps(args):
        section = args.output / f"{title.lower().replace(' ', '-')}.md"
        while not section.exists():
            if n_pieces >= args.pieces:
                print(f"Next: {title}. Run the command again to go on.")
                sys.exit(UNFINISHED)
            n_pieces += 1
            print(f"\n== {title} ==", flush=True)
            status, printed = run_piece(arguments)
            if status == UNFINISHED:
                continue
            if status:
                sys.exit(f"{title} failed with exit status {status}. The steps before it are kept.")
            result = table.read_text() if table else printed
            text = f"## {title}\n\nPyTorch {torch.__version__}, {machine}.\n\n```\n{result}```\n"
            section.with_suffix(".part").write_text(text)
            section.with_suffix(".part").replace(section)
        sections.append(section.read_text())
    (args.output / "results.md").write_text("\n".join(sections))
    print(f"\nAll done: {args.output / 'results.md'}. Delete its folder to run everything anew.")


if __name__ == "__main__":
    main()

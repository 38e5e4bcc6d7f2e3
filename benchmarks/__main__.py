"""Every benchmark, each in a process of its own. If parity does not hold, nothing is timed."""

import subprocess
import sys
from pathlib import Path

from benchmarks import common

SPEED = ["tsne", "pipeline", "paper_preset", "estimator", "corruptions", "folders", "neighbors", "back_ends", "report"]
SPEED += ["width", "scale", "suites"]
ANSWERS = ["verdicts", "power", "accuracy", "photographs"]


def main():
    parser = common.parser(__doc__)
    names = ["parity", *SPEED, *ANSWERS]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--photos", type=Path, help="a folder of JPEG photographs")
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"), help="gets the output of each")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    shared = [f"--device={options.device}", *["--quick"] * options.quick]
    shared += [f"--data={options.data}"] if options.data else []
    failed = []
    for name in options.only:
        if (needed := {"accuracy": "data", "photographs": "photos"}.get(name)) and not getattr(options, needed):
            print(f"\n== {name} is skipped: it needs --{needed}", flush=True)
            continue
        print(f"\n== {name}", flush=True)
        own = [f"--photos={options.photos}"] * (name == "photographs")
        run = subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *shared, *own], stdout=subprocess.PIPE)
        (options.out / f"{name}.txt").write_bytes(run.stdout)
        print(run.stdout.decode(), end="", flush=True)
        if run.returncode:
            failed.append(name)
            if name == "parity":
                break
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()

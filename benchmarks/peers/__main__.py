"""Every comparison with a peer, in one run: ``make bench``, or ``make bench BENCH="blas scale"``.

Each runs in a process of its own and skips, by name, a peer that is not installed.
"""

import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from rbbm._core import instruction_set
from rbbm.kernels.threads import default_threads

NAMES = [
    "em_step",
    "full_step",
    "small",
    "large",
    "mixture",
    "classes",
    "covariates",
    "command",
    "blas",
    "threads",
    "scale",
    "growth",
    "path",
    "sizes",
    "reproduce",
    "flexmix",
    "mixsqp",
    "groups",
    "normaliz",
]


def processor() -> str:
    with suppress(OSError, IndexError):
        return re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    return platform.machine()


def main() -> None:
    names, failed = sys.argv[1:] or NAMES, []
    if unknown := set(names) - set(NAMES):
        sys.exit(f"there is no benchmark {min(unknown)}: choose from {', '.join(NAMES)}")
    print(f"{processor()}, {default_threads()} CPUs, {instruction_set()}")
    print(", ".join(f"{name} {version(name)}" for name in ("rbbm", "numpy", "scikit-learn")))
    for name in names:
        print(f"\n## {name} (load average {os.getloadavg()[0]:.1f})\n", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.peers.{name}"]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()

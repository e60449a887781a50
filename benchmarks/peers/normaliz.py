"""Hilbert bases, unimodular subdivisions and λ of a monomial ideal, beside Normaliz.

Run as ``python -m benchmarks.peers.normaliz``, with ``normaliz`` on the path. Both sides use one
thread and are timed in CPU seconds, as the best of several runs. Normaliz is timed as a whole
process, so its time on a trivial cone is shown too; rbbm is timed after its imports. Each answer
is compared with Normaliz's.
"""

import re
import resource
import shutil
import subprocess
import tempfile
import time
import timeit
from fractions import Fraction
from pathlib import Path

import rbbm
from benchmarks.newton import LAST_RAYS, cone, monomials, random_exponents
from benchmarks.peers.timing import skip
from benchmarks.singular import timed


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def normaliz(rays, goal, repeat=5):
    """CPU seconds, and the text of the output file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cone.in"
        rows = "\n".join(" ".join(map(str, ray)) for ray in rays)
        path.write_text(f"amb_space {len(rays[0])}\ncone {len(rays)}\n{rows}\n{goal}\n")
        times = []
        for _ in range(repeat):
            before = children_seconds()
            subprocess.run(["normaliz", "-x=1", path], check=True)
            times.append(children_seconds() - before)
        outputs = [path.with_suffix(suffix) for suffix in (".out", ".tri")]
        return min(times), [file.read_text() for file in outputs if file.exists()]


def ours(call):
    answer = call()
    return min(timeit.repeat(call, timer=time.process_time, number=1, repeat=15)), answer


def blocks(text, title):
    """The vectors under each heading of the output that ends in ``title``."""
    found = re.findall(rf"^\d+ (?:{title}):\n((?:[ \d-]+\n)*)", text, re.MULTILINE)
    return [tuple(map(int, line.split())) for block in found for line in block.splitlines()]


def report(task, theirs, mine, note):
    print(f"{task:42} {theirs:11.4f} {mine:8.4f} {theirs / mine:7.1f}  {note}", flush=True)


def hilbert_bases():
    for last_ray in LAST_RAYS:
        rays = cone(last_ray)
        theirs, (text,) = normaliz(rays, "HilbertBasis")
        mine, basis = ours(lambda rays=rays: rbbm.hilbert_basis(rays))
        titles = r"[^:\n]*Hilbert basis elements[^:\n]*"
        assert set(blocks(text, titles)) == set(basis), "the Hilbert bases differ"
        task = f"Hilbert basis, d = {len(rays)}, det = {last_ray[-1]:,}"
        report(task, theirs, mine, f"the same {len(basis):,} vectors")


def subdivision():
    rays = cone(LAST_RAYS[2])
    theirs, (_, triangulation) = normaliz(rays, "UnimodularTriangulation", repeat=2)
    mine, fan = ours(lambda: rbbm.Fan(rays, [(0, 1, 2)]).subdivide())
    assert fan.is_unimodular()
    note = f"{int(triangulation.split()[0]):,} cones against {len(fan.cones):,}"
    report("subdivision, d = 3, det = 1,000,003", theirs, mine, note)


def monomial_ideal(largest):
    exponents = random_exponents(largest=largest)
    d = len(exponents[0])
    lifted = [[*row, 1] for row in exponents] + [[*ray, 0] for ray in cone((0,) * (d - 1) + (1,))]
    theirs, (text,) = normaliz(lifted, "SupportHyperplanes", repeat=1)
    # The work is in a second process, and it caches: so use the clock, and a new order each time.
    rotations = (monomials([row[k:] + row[:k] for row in exponents]) for k in range(d))
    result, mine = min(map(timed, rotations), key=lambda run: run[1])
    facets = blocks(text, "support hyperplanes")
    value = min(Fraction(sum(facet[:d]), -2 * facet[d]) for facet in facets if facet[d] < 0)
    assert result.value == value, "the learning coefficients differ"
    note = f"the same λ, from {len(facets):,} facets"
    report(f"λ, {len(exponents)} monomials, d = {d}, powers ≤ {largest}", theirs, mine, note)


def main():
    if not shutil.which("normaliz"):
        return skip("Normaliz", "install it (Debian: normaliz)")
    print(f"Normaliz takes {normaliz([(1,)], 'HilbertBasis')[0]:.4f} s to start")
    print(f"{'task':42} {'Normaliz s':>11} {'rbbm s':>8} {'ratio':>7}")
    hilbert_bases()
    subdivision()
    monomial_ideal(8)
    monomial_ideal(20)


if __name__ == "__main__":
    main()

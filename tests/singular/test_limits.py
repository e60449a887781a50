"""The time limit, the memory limit and Ctrl-C.

Each job here would run for hours, so a limit that does not hold shows as a hang. How closely the
time limit holds is measured in benchmarks/singular.py.
"""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from joblib import Parallel, delayed

import rbbm
from benchmarks.singular import ENDLESS
from rbbm.singular import worker


@pytest.mark.slow
@pytest.mark.parametrize("name", ENDLESS)
def test_the_time_limit_leaves_bounds(name):
    f, options = ENDLESS[name]
    result = rbbm.learning_coefficient(f, timeout=0.7, **options)
    assert (result.exact, result.reason) == (False, "the time limit of 0.7 s ran out")
    assert 0 <= result.lower <= result.upper
    assert rbbm.learning_coefficient("x^4").value == Fraction(1, 4)


def test_the_bounds_at_the_time_limit_hold_the_closed_form():
    model = rbbm.models.reduced_rank(7, 7, 7)
    result = rbbm.learning_coefficient(model, route="resolution", timeout=2)
    assert result.lower <= rbbm.learning_coefficient(model).value <= result.upper


def hoard(_, report):
    report("started")
    return bytearray(worker.MEMORY_LIMIT + 2**20)


def pid(_, report):
    return os.getpid()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_memory_is_bounded():
    outcome = worker.run("tests.singular.test_limits", "hoard", None, 60)
    assert outcome == ("started", "the work was killed, or outgrew 4 GiB")


def test_ctrl_c_ends_the_work():
    busy = worker.run("tests.singular.test_limits", "pid", None, 60).report
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    f, options = ENDLESS["solver"]
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        with pytest.raises(KeyboardInterrupt):
            rbbm.learning_coefficient(f, timeout=None, **options)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    with pytest.raises(ProcessLookupError):
        os.kill(busy, 0)


@pytest.mark.slow
def test_calls_from_threads_and_processes():
    formulas, values = [f"x^{k}" for k in range(1, 7)], [Fraction(1, k) for k in range(1, 7)]
    with ThreadPoolExecutor(3) as pool:
        assert [r.value for r in pool.map(rbbm.learning_coefficient, formulas)] == values
    results = Parallel(2)(delayed(rbbm.learning_coefficient)(f) for f in formulas)
    assert [r.value for r in results] == values


def test_a_forked_process_does_not_share_the_worker():
    code = (
        "import multiprocessing, rbbm; rbbm.learning_coefficient('x')\n"
        "with multiprocessing.get_context('fork').Pool(2) as pool:\n"
        "    results = pool.map(rbbm.learning_coefficient, ['x^2', 'x^3', 'x^4', 'x^5'], 1)\n"
        "print(*(r.value for r in results), rbbm.learning_coefficient('x^6').value)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120)
    assert printed == "1/2 1/3 1/4 1/5 1/6\n"

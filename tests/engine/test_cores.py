import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from engine.cores import parallel_map, usable_cores


def meet(barrier):
    """Returns only if two threads run it at once."""
    return sorted(parallel_map(lambda _: barrier.wait(20), range(2), threads=2))


def test_parallel_map_nests_keeps_order_and_passes_errors_on():
    assert parallel_map(lambda i: parallel_map(lambda j: i * j, range(3)), range(9)) == [
        [0, i, 2 * i] for i in range(9)
    ]
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda i: 1 / i, range(-20, 20))


def test_an_error_on_a_helper_reaches_the_caller_and_the_helper_lives_on():
    barrier, caller = threading.Barrier(2), threading.current_thread()

    def fail_on_helper(_):
        barrier.wait(20)
        if threading.current_thread() is not caller:
            raise KeyError("helper")

    with pytest.raises(KeyError, match="helper"):
        parallel_map(fail_on_helper, range(2), threads=2)
    assert meet(barrier) == [0, 1]


def test_a_helper_comes_whether_it_is_awake_asleep_or_just_falling_asleep():
    barrier = threading.Barrier(2)
    for pause_s in np.random.default_rng(0).uniform(0, 0.001, 600):
        assert meet(barrier) == [0, 1]
        time.sleep(pause_s)


def test_several_callers_share_the_helpers():
    def squares(first):
        return parallel_map(np.square, range(first, first + 3), threads=2)

    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(squares, range(800))) == [
            [n**2, (n + 1) ** 2, (n + 2) ** 2] for n in range(800)
        ]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_gets_helpers_of_its_own():
    program = """
import os, threading
from engine.cores import parallel_map
def meet():
    barrier = threading.Barrier(2)
    parallel_map(lambda _: barrier.wait(20), range(2), threads=2)
meet()
if not os.fork():
    meet()
    print("met", flush=True)
    os._exit(0)
os.wait()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=100)
    assert (result.returncode, result.stdout) == (0, "met\n")


def test_jobs_are_split_further_only_where_there_are_few():
    def cores_within(jobs):
        return set(parallel_map(lambda _: usable_cores(), range(jobs)))

    cores = usable_cores()
    assert [cores_within(cores), cores_within(4 * cores), cores_within(cores)] == [{cores}, {1}, {cores}]
    assert usable_cores() == cores

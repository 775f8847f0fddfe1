import shutil
import subprocess
import sys

from engine import jit

CALLEE = """
from engine.jit import kernel
@kernel
def inner():
    return {}
"""
CALLER = """
from engine import callee
from engine.jit import kernel
@kernel
def outer():
    return callee.inner()
"""


def test_a_kernel_is_compiled_once_and_again_when_what_it_calls_changes(tmp_path):
    (package := tmp_path / "engine").mkdir()
    shutil.copy(jit.__file__, package)
    for name, source in {"__init__": "", "caller": CALLER, "callee": CALLEE.format(1)}.items():
        (package / f"{name}.py").write_text(source)

    def answer_and_notice():
        command = [sys.executable, "-c", "from engine.caller import outer; print(outer())"]
        result = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True, timeout=100
        )
        return int(result.stdout), "Compiling" in result.stderr

    assert [answer_and_notice(), answer_and_notice()] == [(1, True), (1, False)]
    (package / "callee.py").write_text(CALLEE.format(22))
    assert answer_and_notice() == (22, True)

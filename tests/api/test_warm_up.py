import subprocess
import sys
from pathlib import Path

# It needs a process in which nothing has run yet. A loop that is loaded from the cache counts as compiled.
SCRIPT = """
import gc, sys
from numba.core.dispatcher import Dispatcher
from capture_app import api
from capture_app.core.warm_up import warm_up

def compiled():
    loops = (one for one in gc.get_objects() if issubclass(type(one), Dispatcher))
    return {one.py_func.__name__ for one in loops if one.signatures and ".reconstruction." in one.py_func.__module__}

warm_up(print)
before = compiled()
assert list(api.open_take(sys.argv[1]).frames(mode="live"))
assert before and not compiled() - before, compiled() - before
"""


def test_the_live_picture_needs_no_compiler_after_the_warm_up(take):
    result = subprocess.run([sys.executable, "-c", SCRIPT, take], cwd=Path(__file__).parents[2], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()

"""Runs commands in forks of one warm process, so that a run costs no imports."""

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Ended:
    codes: list[int]
    output: str
    cpu: float

    @property
    def code(self):
        (code,) = self.codes
        return code


class Forks:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([sys.executable, "-P", __file__], text=True, **pipes)

    def run(self, *arguments, **conditions):
        """See `_serve` and `_child` for the conditions."""
        request = {"folder": str(Path.cwd()), "arguments": list(map(str, arguments))} | conditions
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return Ended(**json.loads(self._process.stdout.readline()))

    def close(self):
        self._process.communicate()


def _child(folder, arguments, die_after=0, largest_file=None, more_memory=None, zone=None):
    """`die_after` is in CPU seconds. With no handler, SIGPROF is as sudden as SIGKILL."""
    os.chdir(folder)
    tempfile.tempdir = folder
    if zone:
        os.environ["TZ"] = zone
        time.tzset()
    if largest_file is not None:
        sys.dont_write_bytecode = True  # Python would keep a .pyc that was cut short.
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    if more_memory:
        pages = int(Path("/proc/self/statm").read_text().split()[5])
        most = pages * resource.getpagesize() + more_memory
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))
    signal.setitimer(signal.ITIMER_PROF, die_after)
    return main(arguments)


def _serve(copies=1, warm=False, **request):
    """With `warm`, the command runs here, so that later forks inherit its imports."""
    if warm:
        with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
            return {"codes": [_child(**request)], "output": "", "cpu": 0}
    read, write = os.pipe()
    for _ in range(copies):
        if not os.fork():
            code = 70
            try:
                os.dup2(write, 1)
                os.dup2(write, 2)
                code = _child(**request)
            except BaseException:
                traceback.print_exc()
            sys.stdout.flush()
            os._exit(code)
    os.close(write)
    with os.fdopen(read, errors="replace") as stream:
        output = stream.read()
    ends = [os.wait3(0) for _ in range(copies)]
    codes = [os.waitstatus_to_exitcode(status) for _, status, _ in ends]
    return {"codes": codes, "output": output, "cpu": sum(u.ru_utime + u.ru_stime for *_, u in ends)}


if __name__ == "__main__":
    import gc
    from contextlib import redirect_stdout

    os.environ.pop("TIDEGAUGE_DEBUG", None)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.disable()
    from tidegauge.cli import main

    for line in sys.stdin:
        print(json.dumps(_serve(**json.loads(line))), flush=True)

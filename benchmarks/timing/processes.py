"""Work in fresh processes. This one imports nothing large, since a child's peak memory starts from its parent's."""

import json
import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
SCRATCH = TemporaryDirectory(prefix="kbref-speed-")
_inputs = Path(SCRATCH.name)
# An installed package has its bytecode, so a clone may keep its own.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


class Cost(NamedTuple):
    """Seconds and megabytes; `error` is a fitted model's, on other rows with noise-free labels."""

    wall: float
    cpu: float
    peak: float
    added: float = 0.0
    error: float = 0.0


def output_of(*arguments: object, python: str = sys.executable) -> str:
    return subprocess.run(
        [python, *map(str, arguments)], cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def keep_inputs(folder: Path | None) -> None:
    global _inputs
    _inputs = folder.absolute() if folder else _inputs


def written(**recipe: object) -> Path:
    """The folder of the input that `inputs.write` makes from these arguments."""
    folder = _inputs / "-".join(f"{key}={value}" for key, value in recipe.items())
    if not (done := folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        output_of("-m", "benchmarks.timing.inputs", folder, json.dumps(recipe))
        done.touch()
    return folder


def call(name: str, recipe: dict) -> Cost:
    return calls(written(**recipe), name)[0]


@cache
def calls(folder: Path, *names: str, text: str = "") -> list[Cost]:
    """Of these tasks, one after the other in one process."""
    printed = output_of("-m", "benchmarks.timing.tasks", folder, text, *names)
    return [Cost(**found) for found in json.loads(printed.splitlines()[-1])]


def python(folder: Path, *arguments: str) -> Cost:
    """Of a whole process, start-up included."""
    with TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        wall, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if child.returncode:
            errors.seek(0)
            raise RuntimeError(f"{' '.join(arguments)} failed:\n{errors.read()}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def command(folder: Path, line: str) -> Cost:
    return python(folder, "-m", "kbref", *line.split())

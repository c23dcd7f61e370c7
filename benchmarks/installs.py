"""Installs the scorecard peers under the cache on first use, so that their pins leave kbref's libraries alone."""

import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from benchmarks.cache import CACHE


@cache
def install_fasterrisk() -> None:
    """Without its dependencies, since it pins an old numpy; and with its one call that numpy has since renamed."""
    _add_if_missing("requests", "requests")
    folder = _installed("fasterrisk==0.1.10", "--no-deps")
    rounding = folder / "fasterrisk" / "rounding.py"
    rounding.write_text(rounding.read_text().replace(".tostring()", ".tobytes()"))
    sys.path.insert(0, str(folder))


@cache
def install_optbinning() -> None:
    _add_if_missing("optbinning", "optbinning==1.0.0")


def _add_if_missing(module: str, requirement: str) -> None:
    """Its folder is searched last."""
    if find_spec(module) is None:
        sys.path.append(str(_installed(requirement)))


def _installed(requirement: str, *options: str) -> Path:
    folder = CACHE / requirement.replace("==", "-")
    if not folder.exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--target", folder, *options, requirement], check=True
        )
    return folder

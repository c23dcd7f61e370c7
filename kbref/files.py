"""Read a file of rules, and write a file whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kbref.errors import InputError


def read_bytes(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def decoded(content: bytes, name: str | Path) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}:{line}:1: not UTF-8; save the file in that encoding") from None


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuses, before any work is done, an output that cannot be written or would replace an input."""
    taken = [path for path in inputs if path]
    for output in filter(None, outputs):
        real = _real(output)
        folder = real.parent if output.is_symlink() else output.parent
        if not real.parent.is_dir():
            raise InputError(f"{output}: there is no folder {folder}")
        if not os.access(real.parent, os.W_OK):
            raise InputError(f"{output}: the folder {folder} cannot be written to")
        if output.exists() and not output.is_file():
            raise InputError(f"{output} is not a plain file")
        for path in taken:
            if real == _real(path) or (output.exists() and path.exists() and output.samefile(path)):
                raise InputError(f"{output} is also an input or another output of this command; choose another name")
        taken.append(output)


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if the block ends without an exception."""
    final = _real(path)
    # The draft keeps the suffix, by which some writers choose a format, and leaves room in the longest of names.
    draft = final.with_name(f".{os.urandom(8).hex()}.{final.name[-50:]}")
    try:
        yield draft
        if final.exists():
            shutil.copymode(final, draft)
        draft.replace(final)
    except OSError as error:
        if error.filename in (draft, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_together(contents: Mapping[Path, str | bytes]) -> None:
    """No file takes its place until all are written."""
    with ExitStack() as stack:
        for path, content in contents.items():
            stack.enter_context(replacing(path)).write_bytes(encoded(content))


def write_text(path: str | Path, text: str) -> None:
    write_together({Path(path): text})


def encoded(content: str | bytes) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else content


def _real(path: str | Path) -> Path:
    """The file that a path names in the end, through any links."""
    real = Path(os.path.realpath(path))
    if real.is_symlink():
        raise InputError(f"{path}: its links lead round in a circle")
    return real

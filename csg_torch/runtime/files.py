"""Writing files so that a crash or a full disk never leaves half of one, and no results are replaced unasked."""

import errno
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from csg_torch.errors import InputError

JOURNAL = ".journal"


def write_atomically(files: Mapping[Path, bytes], sync: bool = True) -> None:
    """None takes its place until all are written. Without `sync`, a power cut may still leave one damaged."""
    partials = {path: path.with_name(f".{path.name[:40]}.{secrets.token_hex(4)}.partial") for path in files}
    try:
        for path, partial in partials.items():
            with partial.open("xb") as file:
                file.write(files[path])
                file.flush()
                if sync:
                    os.fsync(file.fileno())
        for path, partial in partials.items():
            partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # A full disk's error names no file.
    finally:
        for partial in partials.values():
            partial.unlink(missing_ok=True)


def writable_file(given: str | os.PathLike[str], overwrite: bool) -> Path:
    path = Path(given).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not path.is_file():  # Such as /dev/null, which a rename would replace
        raise InputError(f"{path} is not a plain file.")
    if path.exists() and path.stat().st_size and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or replace it with --overwrite (overwrite=True).")
    make_folder(path.parent)
    return path


def make_folder(folder: str | os.PathLike[str]) -> Path:
    path = Path(folder).expanduser()
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(f"The output folder {path} cannot be made: {error.strerror}.") from error
    if not os.access(path, os.W_OK):
        raise InputError(f"The output folder {path} cannot be written to.")
    return path


def write_results(folder: str | os.PathLike[str], files: Mapping[str, bytes], overwrite: bool) -> Path:
    """The first file identifies the results. Unless it is there already, unchanged, no file is replaced unasked."""
    path = make_folder(folder)
    first = next(iter(files))
    if not overwrite and not ((path / first).is_file() and (path / first).read_bytes() == files[first]):
        for name in files:
            if (path / name).exists():
                raise other_results(path, f"there is a {name} already")
    for parent in {(path / name).parent for name in files}:
        make_folder(parent)
    write_atomically({path / name: content for name, content in files.items()})
    return path


def other_results(folder: Path, reason: str) -> InputError:
    return InputError(
        f"{folder} holds other results: {reason}. "
        "Choose another folder, or replace them with --overwrite (overwrite=True)."
    )


@contextmanager
def held(out: str | os.PathLike[str]) -> Iterator[Path]:
    """An output folder, for this run alone. The lock is the system's, so it ends with the process however that ends."""
    import filelock

    folder = make_folder(out)
    lock = filelock.FileLock(make_folder(folder / JOURNAL) / "lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another run is using the output folder {folder}. Wait, or choose another.") from None
    try:
        # What a killed process left half written
        for place in (folder, folder / JOURNAL, folder / "figures"):
            for path in place.glob(f".*.{'[0-9a-f]' * 8}.partial"):
                path.unlink(missing_ok=True)
        yield folder
    finally:
        lock.release()

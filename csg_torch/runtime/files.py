"""Writing files so that a crash or a full disk never leaves half of one."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from csg_torch.errors import InputError


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def make_folder(folder: str | os.PathLike[str]) -> Path:
    path = Path(folder).expanduser()
    try:
        path.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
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
                raise InputError(f"{path / name} holds other results. Choose another folder, or ask to overwrite.")
    for name, content in files.items():
        make_folder((path / name).parent)
        write_atomically(path / name, content)
    return path

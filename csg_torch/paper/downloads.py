"""Fetching and unpacking. A file or folder gets its final name only when it is whole."""

import hashlib
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from filelock import FileLock

from csg_torch.errors import InputError
from csg_torch.runtime.files import make_folder
from csg_torch.runtime.progress import Callback, Meter

_BLOCK_BYTES = 1 << 20
_TIMEOUT_SECONDS = 60


class Download(NamedTuple):
    url: str
    algorithm: str
    checksum: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def fetched(download: Download, folder: Path, progress: Callback) -> Path:
    """The file in `folder`, checked. It is downloaded if it is missing, from where an earlier attempt stopped."""
    path = folder / download.name
    if not path.exists():
        with _lock(path):
            if not path.exists():  # Another run may have finished it during the wait.
                _download(download, path, progress)
                return path
    if not _is_whole(path, download, progress):
        raise InputError(f"{path} is cut short or damaged: its checksum is wrong. Remove it, and it is downloaded.")
    return path


def unpacked(download: Download, folder: Path, progress: Callback) -> Path:
    """`folder`, made if it is missing from the archive beside it, which holds a folder of that name."""
    if folder.is_dir():
        return folder
    archive = fetched(download, folder.parent, progress)
    with _lock(folder):
        if folder.is_dir():  # Another run made it during the wait.
            return folder
        staging = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(staging, ignore_errors=True)  # What a killed run left
        try:
            _unpack(archive, staging, progress)
            if not (staging / folder.name).is_dir():
                raise InputError(f"{archive} holds no folder {folder.name}.")
            (staging / folder.name).rename(folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return folder


def _lock(path: Path) -> FileLock:
    return FileLock(make_folder(path.parent) / f".{path.name}.lock")


def _unpack(archive: Path, folder: Path, progress: Callback) -> None:
    size, done = archive.stat().st_size, 0
    meter = Meter(progress, f"Unpacking {archive.name}", size)
    with archive.open("rb") as raw:
        for name, content in _files(archive, raw):
            path = folder / _inside(archive, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.writelines(_blocks(content))
            meter(max(0, raw.tell() - done))
            done = max(done, raw.tell())
    meter(size)


def _download(download: Download, path: Path, progress: Callback) -> None:
    partial = path.with_name(f"{path.name}.partial")
    try:
        _receive(download, partial, progress)
    except (OSError, HTTPException) as error:
        # Nothing lies past the end of what is here, so the checksum decides.
        if not (isinstance(error, HTTPError) and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
            raise ConnectionError(
                f"{download.url} could not be downloaded: {error}. Run again to resume, or save it as {path}."
            ) from error
    if not _is_whole(partial, download, progress):
        partial.unlink()
        raise ConnectionError(f"{download.url} arrived with the wrong checksum, and was discarded. Run again.")
    partial.replace(path)


def _receive(download: Download, partial: Path, progress: Callback) -> None:
    start = partial.stat().st_size if partial.exists() else 0
    request = Request(download.url, headers={"Range": f"bytes={start}-"} if start else {})
    with urlopen(request, timeout=_TIMEOUT_SECONDS) as response, partial.open("ab") as file:
        start = start if response.status == HTTPStatus.PARTIAL_CONTENT else 0
        file.truncate(start)
        meter = Meter(progress, f"Downloading {download.name}", start + (response.length or 0))
        meter(start)
        for block in _blocks(response):
            meter(file.write(block))
        if response.length:  # What is left of the promised length
            raise HTTPException(f"the connection closed {response.length:,} bytes early")


def _is_whole(path: Path, download: Download, progress: Callback) -> bool:
    digest = hashlib.new(download.algorithm, usedforsecurity=False)
    meter = Meter(progress, f"Checking {download.name}", path.stat().st_size)
    with path.open("rb") as file:
        for block in _blocks(file):
            digest.update(block)
            meter(len(block))
    return digest.hexdigest() == download.checksum


def _files(archive: Path, raw: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """Names and contents only: no link, device, owner or mode is ever made from an archive."""
    if archive.suffix == ".zip":
        with zipfile.ZipFile(raw) as zipped:
            yield from ((entry.filename, zipped.open(entry)) for entry in zipped.infolist() if not entry.is_dir())
    else:
        with tarfile.open(fileobj=raw) as tar:
            yield from ((entry.name, file) for entry in tar if entry.isfile() and (file := tar.extractfile(entry)))


def _inside(archive: Path, name: str) -> str:
    # Windows's rules know both slashes, and drives.
    if (path := PureWindowsPath(name)).anchor or ".." in path.parts:
        raise InputError(f"{archive} holds {name!r}, which would land outside its folder.")
    return name


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_BLOCK_BYTES), b"")

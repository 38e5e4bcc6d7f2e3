"""Targets spread over a Ray cluster: one worker a GPU, or else as many as the CPUs allow."""

import math
import os
import pickle
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import safetensors.torch
import torch

from csg_torch import __version__
from csg_torch.data.opening import Target
from csg_torch.engine import saved
from csg_torch.engine.job import Job
from csg_torch.engine.reference import Reference
from csg_torch.engine.run import Finished, run_targets
from csg_torch.errors import InputError
from csg_torch.runtime.devices import device_name, pick_device
from csg_torch.runtime.flags import fixed_flags
from csg_torch.runtime.progress import Meter
from csg_torch.runtime.ray_connection import connected
from csg_torch.settings import Settings

_TASKS_PER_WORKER = 4  # Few enough that small targets share batches, and enough to even out the load
_MOST_TARGETS_PER_TASK = 8
_RETRIES = 3
_POLL_SECONDS = 0.5


class _Shipment(NamedTuple):
    """Put in the object store once. Ray copies it once to each machine."""

    version: str
    detector: bytes
    pickled: bytes  # The job, with any data that is in memory, and the settings
    folder: str  # That relative paths start from
    device: str
    threads: int
    journalled: bool


class _Worker(NamedTuple):
    reference: Reference
    settings: Settings
    targets: list[Target]
    may_fail: bool
    journalled: bool


_workers: dict[str, _Worker] = {}  # In a worker's process: the run that it served last


def run_on_cluster(
    address: str,
    reference: Reference,
    job: Job,
    positions: Sequence[int],
    settings: Settings,
    meter: Meter,
    journalled: bool,
) -> Iterator[tuple[list[Finished], str]]:
    """The prepared targets at these positions, a few at a time, with the name of the device that scored them."""
    with connected(address) as ray:
        device, threads, needs, workers = _share_out(ray, settings.device)
        pickled = _pickled((job, settings))
        detector, folder = saved.to_bytes(reference, settings), str(Path.cwd())
        shipment = ray.put(_Shipment(__version__, detector, pickled, folder, device, threads, journalled))
        # By default, Ray would end a GPU's worker after each task.
        task = ray.remote(**needs, max_calls=0, max_retries=_RETRIES)(_work)
        size = min(math.ceil(len(positions) / (workers * _TASKS_PER_WORKER)), _MOST_TARGETS_PER_TASK)
        run = secrets.token_hex(8)
        pending = [task.remote(run, [shipment], positions[at : at + size]) for at in range(0, len(positions), size)]
        try:
            while pending:
                ready, pending = ray.wait(pending, timeout=_POLL_SECONDS)
                try:
                    answers = ray.get(ready)
                except ray.exceptions.RayTaskError as error:
                    raise error.cause from error
                yield from answers
                meter(sum(len(finished) for finished, _ in answers))
        finally:
            for unfinished in pending:
                ray.cancel(unfinished)


def _share_out(ray: ModuleType, wanted: str) -> tuple[str, int, dict[str, int], int]:
    """The workers' device, the threads and resources of each, and how many there are."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cpus, gpus = ([int(node.get(kind, 0)) for node in nodes] for kind in ("CPU", "GPU"))
    if wanted != "cpu" and any(gpus):
        threads = min(cores // cards for cores, cards in zip(cpus, gpus, strict=True) if cards)
        return "cuda", max(threads, 1), {"num_gpus": 1, "num_cpus": 0}, sum(gpus)
    if wanted not in ("auto", "cpu") or not any(cpus):
        raise InputError(f"The Ray cluster has no {'GPU' if any(cpus) else 'CPU'} for device {wanted!r}.")
    threads = torch.get_num_threads()  # Another count would round otherwise than a single process does.
    each = min(threads, max(cpus))
    return "cpu", threads, {"num_cpus": each}, sum(cores // each for cores in cpus)


def _pickled(value: object) -> bytes:
    """Here and not by `ray.put`, which would hand the workers arrays that sources cannot write to."""
    from ray import cloudpickle

    try:
        return cloudpickle.dumps(value)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"With ray, the targets, corruptions and embedding must be picklable: {error}.") from error


def _work(run: str, shipments: list[Any], positions: Sequence[int]) -> tuple[list[Finished], str]:
    """The shipment comes as a reference in a list, so that it is fetched by a worker's first task only."""
    import ray

    with fixed_flags():
        if run not in _workers:
            _workers.clear()
            _workers[run] = _unpack(ray.get(shipments[0]))
        reference, settings, targets, may_fail, journalled = _workers[run]
        meter = Meter(lambda _: None, "Comparing", len(positions))
        chosen = [targets[position] for position in positions]
        batches = run_targets(reference, chosen, settings, meter, may_fail, () if journalled else None)
        return [entry for batch in batches for entry in batch if entry.whole], device_name(reference.device)


def _unpack(shipment: _Shipment) -> _Worker:
    if shipment.version != __version__:
        raise InputError(f"A Ray worker has csg-torch {__version__}, but this run has {shipment.version}.")
    if Path(shipment.folder).is_dir():  # Data in memory needs no shared folder, and a missing file is named.
        os.chdir(shipment.folder)
    torch.set_num_threads(shipment.threads)
    device = pick_device(shipment.device)
    job, settings = pickle.loads(shipment.pickled)
    settings = replace(settings, device=str(device))
    reference = saved.restore(safetensors.torch.load(shipment.detector), settings, device).reference
    targets = job.prepared(reference.form, settings, device)
    return _Worker(reference, settings, targets, job.may_fail, shipment.journalled)

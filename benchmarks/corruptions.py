"""Check the corruptions against the published generators' statistics, then time them against a peer.

    python -m benchmarks.corruptions --data DIR

DIR holds corruption_facts.csv, mnist_test.npz and cifar10_test.npz, the images that those statistics are of. The peer
is imagecorruptions-imaug; without it, only this package is timed. Exits with 1 if a statistic is out of tolerance.
"""

import importlib.util
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from torch import Tensor

from benchmarks import common
from csg_torch.corruptions import SUITES, apply_corruption
from csg_torch.seeds import device_generator

# A statistic may be off by 10%, or by this many grey levels if that is more.
FLOORS = {"mean_change": 3, "rmse": 1, "roughness": 1}


def measure(clean: Tensor, corrupted: Tensor) -> dict[str, float]:
    change = corrupted.float() - clean.float()
    return {
        "mean_change": change.mean().item(),
        "rmse": change.square().mean().sqrt().item(),
        "roughness": corrupted.float().diff(dim=-1).abs().mean().item(),
    }


def fidelity(facts: pd.DataFrame, images: dict[str, Tensor]) -> pd.DataFrame:
    rows = []
    for fact in facts.to_dict("records"):
        suite, name = fact["suite"], fact["corruption"]
        severity = None if pd.isna(fact["severity"]) else int(fact["severity"])
        generator = device_generator(images[suite].device, 0, suite, name, severity)
        ours = measure(images[suite], apply_corruption(images[suite], name, severity, suite, generator))
        row = {"suite": suite, "corruption": name, "severity": severity or ""}
        for key in FLOORS:
            row |= {key: ours[key], f"published_{key}": fact[key]}
        used = max(abs(ours[key] - fact[key]) / max(0.1 * abs(fact[key]), floor) for key, floor in FLOORS.items())
        rows.append(row | {"tolerance_used": used})
    return pd.DataFrame(rows)


def run_ours(images: Tensor, name: str, suite: str) -> None:
    generator = device_generator(images.device, 0, name)
    for severity in SUITES[suite].severities:
        apply_corruption(images, name, severity, suite, generator)


def run_peer(images: np.ndarray, name: str) -> None:
    corrupt = importlib.import_module("imagecorruptions").corrupt
    with warnings.catch_warnings(action="ignore"):
        for severity in SUITES["cifar-c"].severities:
            for image in images:
                corrupt(image, severity=severity, corruption_name=name)


def seconds(job: Callable[[], None], repeats: int) -> float:
    """The median, after a run that fills caches and compiles."""
    common.timed(job)
    return common.timed(job, repeats)[1]


def speed(images: Tensor, suite: str, peer_images: int, repeats: int) -> pd.DataFrame:
    """Microseconds an image. The peer's time an image does not depend on their number, so it may take fewer."""
    grades = len(SUITES[suite].severities)
    sample = images[:peer_images].permute(0, 2, 3, 1).contiguous().cpu().numpy()
    rows = {}
    for name in SUITES[suite].recipes:
        rows[name] = {"ours": seconds(partial(run_ours, images, name, suite), repeats) / (grades * len(images))}
        if len(sample):
            rows[name]["peer"] = seconds(partial(run_peer, sample, name), repeats) / (grades * len(sample))
    table = pd.DataFrame.from_dict(rows, orient="index") * 1e6
    table.loc["whole suite"] = table.mean()
    if len(sample):
        # The peer decodes a photograph for every frosted image, which flatters the comparison.
        table.loc["without frost"] = table.drop(["frost", "whole suite"]).mean()
        table["ratio"] = table["peer"] / table["ours"]
    return table


def is_faithful(facts: pd.DataFrame, images: dict[str, Tensor]) -> bool:
    table = fidelity(facts, images)
    print(table.to_string(index=False, float_format="%.2f"))
    held = table[table["corruption"] != "frost"]  # Its texture is not the published photographs.
    passed = held["tolerance_used"] <= 1
    print(f"\n{passed.sum()} of {len(held)} within tolerance; the worst uses {held['tolerance_used'].max():.0%} of it.")
    return bool(passed.all())


def main() -> int:
    args = common.parser(__doc__).parse_args()
    print(common.machine(args.device))
    count, peer_count, repeats = (16, 1, 1) if args.quick else (256, 32, 3)
    images = {suite: common.load(args.data, name, "test")[0].to(args.device) for name, suite in common.SUITE_OF.items()}
    if args.data is None:
        print("Without --data there are no published statistics, so fidelity is not checked.")
        images["cifar-c"] = images["cifar-c"].repeat(1, 3, 1, 1)
    elif not is_faithful(pd.read_csv(args.data / "corruption_facts.csv"), images):
        return 1

    has_peer = importlib.util.find_spec("imagecorruptions") is not None
    if not has_peer:
        print("imagecorruptions-imaug is not installed, so there is no peer to time.")
    for suite, clean in images.items():
        peer_images = peer_count if has_peer and suite == "cifar-c" else 0  # It has no MNIST-C.
        batch = clean[:count]
        print(f"\n{suite}: microseconds an image, batches of {len(batch)}")
        print(speed(batch, suite, peer_images, repeats).to_string(float_format="%.1f"))
    return 0


if __name__ == "__main__":
    raise SystemExit(main())

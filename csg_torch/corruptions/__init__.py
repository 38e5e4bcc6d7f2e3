"""The corruptions of CIFAR-C and MNIST-C, batched, for images of any size on any device.

A recipe takes float32 grey levels (0 to 255) of shape [N, C, H, W], which it may overwrite, then a `Context` and its
own parameters. It returns grey levels that are not yet clipped or rounded.
"""

from csg_torch.corruptions.apply import apply_corruption
from csg_torch.corruptions.suites import SUITES, Suite

__all__ = ["SUITES", "Suite", "apply_corruption"]

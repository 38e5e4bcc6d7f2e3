"""A small convolutional autoencoder and its training.

It is a dictionary of tensors, not an `nn.Module`, because building a module draws from the global generator.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim.adam import adam

from csg_torch.seeds import host_generator

CODE_SIZE = 64
STEPS = 200

_BATCH = 64
_PEAK_RATE = 6e-3
_LEAK = 0.5  # Nearly linear layers learn most in so few steps: a third less error than ReLU.
_CHANNELS = (16, 32, 32)
_FEW_CHANNELS = 4
_SHRINK = 2 ** len(_CHANNELS)

Weights = dict[str, Tensor]


def encode(weights: Weights, images: Tensor) -> Tensor:
    """[n,C,H,W] -> [n,CODE_SIZE]."""
    x = images.contiguous(memory_format=torch.channels_last)
    for layer in range(len(_CHANNELS)):
        x = F.conv2d(x, weights[f"down{layer}"], weights[f"down{layer}.bias"], stride=2, padding=1)
        F.leaky_relu_(x, _LEAK)
    return F.linear(x.permute(0, 2, 3, 1).flatten(1), weights["code"], weights["code.bias"])


def decode(weights: Weights, codes: Tensor, height: int, width: int) -> Tensor:
    x = F.linear(codes, weights["expand"], weights["expand.bias"])
    x = x.view(len(x), math.ceil(height / _SHRINK), math.ceil(width / _SHRINK), -1).permute(0, 3, 1, 2)
    for layer in reversed(range(len(_CHANNELS))):
        F.leaky_relu_(x, _LEAK)
        x = _doubled(x, weights[f"up{layer}"], weights[f"up{layer}.bias"])
    return x[..., :height, :width]


def _doubled(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A transposed convolution. Into few channels it is slow, so there the four pixels of a square are channels too."""
    if (channels := len(bias)) > _FEW_CHANNELS:
        return F.conv_transpose2d(x, weight, bias, stride=2, padding=1)
    taps = weight.reshape(-1, channels, 2, 2, 2, 2).flip(2, 4).permute(3, 5, 1, 2, 4, 0)
    squares = F.conv2d(x, taps.reshape(4 * channels, 2, 2, -1).permute(0, 3, 1, 2), bias.repeat(4), padding=1)
    rows = squares.permute(0, 2, 3, 1).unflatten(3, (2, -1)).transpose(2, 3)
    return rows.reshape(len(x), 2 * x.shape[2] + 2, -1, channels)[:, 1:-1, 1:-1].permute(0, 3, 1, 2)


def train(images: Tensor, seed: int, advance: Callable[[int], None]) -> Weights:
    """Fits standardised images [n,C,H,W] on their device."""
    rng = host_generator(seed, "autoencoder")
    weights = {name: w.to(images.device).requires_grad_() for name, w in _initial_weights(images.shape, rng).items()}
    batches = torch.from_numpy(rng.integers(len(images), size=(STEPS, _BATCH))).to(images.device)
    parameters = list(weights.values())
    moments = [[torch.zeros_like(p) for p in parameters] for _ in range(2)]
    counts = [images.new_zeros(()) for _ in parameters]
    for step, chosen in enumerate(batches):
        batch = images[chosen]
        with torch.enable_grad():
            loss = F.mse_loss(decode(weights, encode(weights, batch), *batch.shape[2:]), batch)
            gradients = torch.autograd.grad(loss, parameters)
        # The fused step reads memory in order, so each gradient needs its parameter's strides.
        ordered = [torch.empty_like(p).copy_(g) for p, g in zip(parameters, gradients, strict=True)]
        rate = _PEAK_RATE * min((step + 1) / (0.1 * STEPS), 1, 2 * (1 - step / STEPS))
        # The function, because constructing torch.optim.Adam imports the compiler, which takes a second.
        adam(
            *(parameters, ordered, moments[0], moments[1], [], counts),
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.99,
            lr=rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
        advance(1)
    return {name: weight.detach() for name, weight in weights.items()}


def _initial_weights(shape: torch.Size, rng: np.random.Generator) -> Weights:
    _, channels, height, width = shape
    flat = _CHANNELS[-1] * math.ceil(height / _SHRINK) * math.ceil(width / _SHRINK)
    # name: (shape, inputs to each output, outputs)
    layers: dict[str, tuple[tuple[int, ...], int, int]] = {
        "code": ((CODE_SIZE, flat), flat, CODE_SIZE),
        "expand": ((flat, CODE_SIZE), CODE_SIZE, flat),
    }
    for layer, (fine, coarse) in enumerate(zip((channels, *_CHANNELS), _CHANNELS, strict=False)):
        layers[f"down{layer}"] = (coarse, fine, 3, 3), fine * 9, coarse
        layers[f"up{layer}"] = (coarse, fine, 4, 4), coarse * 4, fine
    weights = {}
    for name, (size, inputs, outputs) in layers.items():
        weight = torch.from_numpy(rng.standard_normal(size, np.float32)) / math.sqrt(inputs)
        weights[name] = weight.contiguous(memory_format=torch.channels_last) if len(size) == 4 else weight
        weights[f"{name}.bias"] = weight.new_zeros(outputs)
    return weights

"""Small convolutional networks, trained on the spot: a CIFAR-10 classifier, and a domain classifier as a peer."""

from collections import OrderedDict

import numpy as np
import pandas as pd
import torch
from torch import nn

import csg_torch as csg
from csg_torch.corruptions import SUITES


def network(channels, widths, classes):
    """Its layer `features` is the last hidden one."""
    layers = []
    for inputs, outputs in zip((channels, *widths), widths, strict=False):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU()]
    features = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    model = nn.Sequential(OrderedDict(features=features, head=nn.Linear(widths[-1], classes)))
    return model.to(memory_format=torch.channels_last)


def fit(model, images, labels, steps, batch):
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
    for step in range(steps):
        chosen = torch.randint(len(images), (batch,))
        x = images[chosen].flip(3) if step % 2 else images[chosen]
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x / 255), labels[chosen]).backward()
        optimiser.step()
        schedule.step()
    return model.eval()


@torch.no_grad()
def accuracy(model, images, labels):
    device = next(model.parameters()).device
    guesses = torch.cat([model(part.to(device) / 255).argmax(1) for part in images.split(250)])
    return float((guesses.cpu().numpy() == np.asarray(labels)).mean())


def trained(path, device):
    torch.manual_seed(0)
    with np.load(path) as archive:
        images, labels = (torch.from_numpy(archive[key]).to(device) for key in ("images", "labels"))
    return fit(network(3, (32, 64, 96, 128), 10).to(device), images.permute(0, 3, 1, 2), labels.long(), 2000, 128)


def accuracy_drops(model, source):
    images, labels = source
    clean = accuracy(model, images, labels)
    print(f"The classifier's accuracy on clean images: {clean:.3f}")
    suite = SUITES["cifar-c"]
    return pd.DataFrame(
        {"target": name, "severity": s, "accuracy_drop": clean - accuracy(model, csg.corrupt(images, name, s), labels)}
        for name in suite.recipes
        for s in suite.severities
    )

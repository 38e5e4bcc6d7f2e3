"""The form that a reference fixes, and how other images are brought to it."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from csg_torch.data.source import Piece, Source
from csg_torch.data.values import Values
from csg_torch.errors import InputError

LUMA = (0.299, 0.587, 0.114)
MOST_SHRINKING = 32  # In one step on CUDA, whose filter must fit in shared memory: it refuses 12 megapixels to 32×32.


@dataclass(frozen=True)
class Form:
    shape: tuple[int, ...]  # (C, H, W) of a typical image, or (D,)
    mixed_sizes: bool
    values: Values
    file_format: str | None
    columns: list[str] | None = None

    @classmethod
    def of(cls, source: Source) -> "Form":
        return cls(source.shape, source.mixed_sizes, source.values, source.file_format, source.columns)

    @property
    def is_features(self) -> bool:
        return len(self.shape) == 1

    def conform(self, source: Source, device: torch.device) -> Source:
        """The source in this form and on this device, with notes on how it differed."""
        if self.columns and source.columns and self.columns != source.columns:
            order = self._column_order(source.name, source.columns)
            unused = sorted(source.columns[at] for at in set(range(len(source.columns))) - set(order))
            source = source.mapped(lambda piece: piece.items[:, order], columns=self.columns, shape=self.shape)
            source = source.noted(*[f"Columns that the reference lacks were left out: {unused}."] * bool(unused))
        notes = (*source.notes, *self._differences(source))
        return source.mapped(lambda piece: self._convert(piece, device), notes=notes)

    def _column_order(self, name: str, columns: list[str]) -> list[int]:
        """Features of two tables are matched by name."""
        positions = {column.casefold(): at for at, column in enumerate(columns)}
        exact = {column: at for at, column in enumerate(columns)}
        for column in self.columns or ():
            if column.casefold() not in positions:
                raise InputError(f"{name} has no column {column!r}, which is one of the reference's features.")
        return [exact.get(column, positions[column.casefold()]) for column in self.columns or ()]

    def _convert(self, piece: Piece, device: torch.device) -> Tensor:
        items = piece.items
        if device.type == "cuda" and not items.is_cuda:
            items = (items.contiguous() if 0 in items.stride() else items).pin_memory()  # Grey as colour is a view.
        items = items.to(device, non_blocking=device.type == "cuda")
        if self.is_features:
            return items
        items = with_channels(items, min(items.shape[1], self.shape[0]))
        if not self.mixed_sizes:
            items = resized(items, self.shape[1], self.shape[2])
        return with_channels(items, self.shape[0])

    def _differences(self, source: Source) -> list[str]:
        """Notes on what can be converted; errors for what cannot."""
        if self.is_features or source.is_features:
            if source.shape != self.shape:
                raise InputError(f"{source.name} holds {_kind(source.shape)}, but the reference {_kind(self.shape)}.")
            return []
        if (source.values.scale is None) != (self.values.scale is None):
            raise InputError(
                f"{source.name} has {source.values}, but the reference has {self.values}. One of them looks "
                "normalised: pass both as raw pixels (0–255 or 0–1), or normalise both in the same way."
            )
        notes = []
        if source.shape[0] != self.shape[0]:
            if {source.shape[0], self.shape[0]} != {1, 3}:
                raise InputError(
                    f"{source.name} has {source.shape[0]} channels, but the reference has {self.shape[0]}."
                )
            notes.append("Converted to grey, like the reference." if self.shape[0] == 1 else "Grey, read as colour.")
        if source.values.scale != self.values.scale:
            notes.append(f"It has {source.values} and the reference {self.values}; both were scaled to 0–255.")
        sizes = [f"{'about ' * form.mixed_sizes}{form.shape[2]}×{form.shape[1]}" for form in (Form.of(source), self)]
        if not self.mixed_sizes and sizes[0] != sizes[1]:
            notes.append(f"Resized from {sizes[0]} to the reference's {sizes[1]}, which can itself change texture.")
        elif not 2 / 3 < source.shape[1] * source.shape[2] / (self.shape[1] * self.shape[2]) < 3 / 2:
            notes.append(f"Its images are {sizes[0]} and the reference's {sizes[1]}, which can itself change texture.")
        if source.file_format and self.file_format and source.file_format != self.file_format:
            notes.append(
                f"Its files are {source.file_format} and the reference's {self.file_format}, "
                "which can itself change texture."
            )
        return notes


def with_channels(images: Tensor, channels: int) -> Tensor:
    """Colour as grey, or grey as colour."""
    if images.shape[1] == 3 and channels == 1:
        weights = torch.tensor(LUMA, dtype=torch.float32, device=images.device)[:, None, None]
        return _like((images * weights).sum(1, keepdim=True), images)
    return images.expand(-1, channels, -1, -1)


def size_within(side: int, height: int, width: int) -> tuple[int, int]:
    """Shrunk, if need be, to this longest side."""
    shrink = min(1, side / max(height, width))
    return max(1, round(height * shrink)), max(1, round(width * shrink))


def resized(images: Tensor, height: int, width: int) -> Tensor:
    """[n,C,H,W] in the same type, with antialiasing."""
    if images.shape[2:] == (height, width):
        return images
    # Only the CPU resizes bytes, and it does so fastest.
    native = images if images.device.type == "cpu" else images.float()
    if images.is_cuda:
        rows, columns = images.shape[2:]
        native = resized(native, min(rows, MOST_SHRINKING * height), min(columns, MOST_SHRINKING * width))
    return _like(F.interpolate(native, (height, width), mode="bilinear", antialias=True), images)


def _like(result: Tensor, original: Tensor) -> Tensor:
    return result if result.dtype == original.dtype else result.round().to(original.dtype)


def _kind(shape: tuple[int, ...]) -> str:
    return f"{shape[0]} features a row" if len(shape) == 1 else f"images of {shape[2]}×{shape[1]}"

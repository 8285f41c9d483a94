"""`compact`: seven plain convolutions, the kind that INT8 kernels run fastest."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from gramscope_training.networks.interface import PatchNetwork
from gramscope_training.networks.layer import Layer

_LAYERS = ((32, 4, 4), (48, 3, 2), (48, 3, 1), (64, 3, 2), (64, 3, 1), (96, 3, 2), (96, 3, 1))
"""Channels, kernel and stride."""
_EMBEDDED_MEANS, _EMBEDDED_MAXIMA = (3, 4, 5), (3, 4)
"""Middle layers tell strangers apart: the last keeps only what the classes need."""


class Compact(PatchNetwork):
    sees_mixtures = True

    def __init__(self, classes: int, dropout: float) -> None:
        super().__init__()
        widths = [3, *(layer[0] for layer in _LAYERS)]
        self.layers = nn.ModuleList(
            Layer(inputs, *layer) for inputs, layer in zip(widths, _LAYERS, strict=False)
        )
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(2 * widths[-1], classes)

    def forward(self, stain: Tensor) -> tuple[Tensor, Tensor]:
        maps = stain.float().permute(0, 3, 1, 2)
        embedding = []
        for number, layer in enumerate(self.layers):
            maps = layer(maps)
            if number in _EMBEDDED_MEANS and not self.training:
                embedding.append(maps.mean((2, 3)))
            if number in _EMBEDDED_MAXIMA and not self.training:
                embedding.append(maps.amax((2, 3)))
        mean = maps.mean((2, 3))
        logits = self.head(self.dropout(torch.cat([mean, maps.amax((2, 3)) / 2], 1)))
        return logits, torch.cat([*embedding, mean], 1)

    def whiten_input(self, patches: Iterable[Tensor]) -> None:
        """`patches` are stain of shape (height, width, 3)."""
        first = self.layers[0]
        assert isinstance(first, Layer)
        first.whiten(patch.permute(2, 0, 1) for patch in patches)

    def for_export(self) -> nn.Module:
        folded = Compact(self.head.out_features, 0)
        layers = [layer for layer in self.eval().layers if isinstance(layer, Layer)]
        folded.layers = nn.ModuleList(layer.folded() for layer in layers)
        folded.head = self.head
        return folded.eval()

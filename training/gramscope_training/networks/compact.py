"""`compact`: seven plain convolutions, the kind that INT8 kernels run fastest."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from gramscope_training.networks.interface import PatchNetwork

_LAYERS = ((32, 4, 4), (48, 3, 2), (48, 3, 1), (64, 3, 2), (64, 3, 1), (96, 3, 2), (96, 3, 1))
"""Channels, kernel and stride."""
_EMBEDDED_MEANS, _EMBEDDED_MAXIMA = (3, 4, 5), (3, 4)
"""Middle layers tell strangers apart: the last keeps only what the classes need."""
_WEIGHT_STEPS = 64
"""Seven bits: processors without VNNI overflow on wider INT8 weights."""
_NOISE_VARIANCE = 30
"""In squared levels of stain. Whitening doesn't amplify patterns fainter than this."""


class _Layer(nn.Module):
    """Convolution, batch norm and ReLU. Weights train on the INT8 grid, so they export exactly."""

    whitening: Tensor | None

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__()
        padding = (kernel - stride + 1) // 2
        self.convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.register_buffer("whitening", torch.eye(inputs * kernel**2) if inputs == 3 else None)

    def forward(self, maps: Tensor) -> Tensor:
        plain = self.convolution
        maps = functional.conv2d(maps, self._weight(), None, plain.stride, plain.padding)
        return functional.relu(self.norm(maps), inplace=True)

    def folded(self) -> nn.Module:
        plain = self.convolution
        geometry = plain.kernel_size[0], plain.stride[0], int(plain.padding[0])
        copy = nn.Conv2d(plain.in_channels, plain.out_channels, *geometry, bias=False).eval()
        copy.weight = nn.Parameter(self._weight().detach().contiguous())
        return nn.Sequential(fuse_conv_bn_eval(copy, self.norm), nn.ReLU())

    def _weight(self) -> Tensor:
        weight: Tensor = self.convolution.weight
        if self.whitening is not None:
            with torch.autocast(weight.device.type, enabled=False):
                weight = (weight.flatten(1) @ self.whitening).view(weight.shape)
        # The batch norm undoes this scaling.
        weight = weight / weight.detach().abs().amax((1, 2, 3), keepdim=True)
        return weight + ((weight * _WEIGHT_STEPS).round() / _WEIGHT_STEPS - weight).detach()


class Compact(PatchNetwork):
    sees_mixtures = True

    def __init__(self, classes: int, dropout: float) -> None:
        super().__init__()
        widths = [3, *(layer[0] for layer in _LAYERS)]
        self.layers = nn.ModuleList(
            _Layer(inputs, *layer) for inputs, layer in zip(widths, _LAYERS, strict=False)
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
        """Decorrelate the first layer's input, so that faint hue and texture train as fast as
        darkness does. `patches` are stain of shape (height, width, 3)."""
        _, kernel, stride = _LAYERS[0]
        tiles = torch.cat(
            [
                functional.unfold(patch.permute(2, 0, 1).double(), kernel, stride=stride)[:, ::7]
                for patch in patches
            ],
            dim=1,
        )
        variances, axes = torch.linalg.eigh(tiles.cov())
        self.layers[0].whitening = (axes * (variances + _NOISE_VARIANCE).rsqrt() @ axes.T).float()

    def for_export(self) -> nn.Module:
        folded = Compact(self.head.out_features, 0)
        layers = [layer for layer in self.eval().layers if isinstance(layer, _Layer)]
        folded.layers = nn.ModuleList(layer.folded() for layer in layers)
        folded.head = self.head
        return folded.eval()

"""What every recipe's network offers."""

from torch import Tensor, nn


class Exportable(nn.Module):
    """Takes one batch to the two outputs that a runtime returns."""

    def forward(self, batch: Tensor, /) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def for_export(self) -> nn.Module:
        """A module with the same outputs, in the form that runs best on a device."""
        return self.eval()


class PatchNetwork(Exportable):
    """Takes stain, uint8 of shape (patches, height, width, 3), to logits and an embedding."""

    sees_mixtures = False
    """Each logit says on its own whether its class is present, so two can be."""

"""What every recipe's network offers."""

from torch import Tensor, nn


class PatchNetwork(nn.Module):
    """Takes stain, uint8 of shape (patches, height, width, 3), to logits and an embedding."""

    sees_mixtures = False
    """Each logit says on its own whether its class is present, so two can be."""

    def forward(self, stain: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def for_export(self) -> nn.Module:
        """A module with the same outputs, in the form that runs best on a device."""
        return self.eval()

import torch


class Small(torch.nn.Module):
    """Has a recipe's inputs, outputs and strides."""

    def __init__(self):
        super().__init__()
        self.tiles, self.deeper = torch.nn.Conv2d(3, 4, 4, 4), torch.nn.Conv2d(4, 4, 3, 2, 1)
        self.head = torch.nn.Linear(4, 2)

    def forward(self, stain):
        maps = self.deeper(self.tiles(stain.float().permute(0, 3, 1, 2)).relu())
        embedding = maps.mean((2, 3))
        return self.head(embedding), embedding

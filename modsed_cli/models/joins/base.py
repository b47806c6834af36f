"""What every join takes and gives."""

from torch import nn

from modsed_cli.models.maps import Maps, Widths


class Join(nn.Module):
    """Built from an `Architecture` and its branches' widths. `widths` says which maps it gives; one has stride 1."""

    widths: Widths

    def forward(self, branches: list[Maps], frames: int) -> Maps:
        raise NotImplementedError

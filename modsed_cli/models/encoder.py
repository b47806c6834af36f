"""The encoder that a ModVAE pretrains and a detector finetunes."""

from collections.abc import Sequence

from torch import Tensor, nn

from modsed_cli.config.settings import Sizes
from modsed_cli.models.convolution import ConvStack, FrequencyDynamicConv
from modsed_cli.models.recurrent import BiGRU, run_together


class Encoder(nn.Module):
    """A CNN, a BiGRU, and a linear map to the latent means: the low half, then the high half."""

    def __init__(self, cnn: ConvStack, sizes: Sizes) -> None:
        super().__init__()
        self.cnn = cnn
        self.gru = BiGRU(cnn.width, sizes.cells)
        self.means = nn.Linear(2 * sizes.cells, 2 * sizes.latent)

    def adopt(self, pretrained: "Encoder") -> None:
        """Copies a pretrained encoder's weights, so that this one starts out computing the same function."""
        weights = self.state_dict()
        for name, value in pretrained.state_dict().items():
            if name not in weights:  # each basis of a dynamic convolution starts as the pretrained kernel
                bases = weights[name.replace(".conv.", ".conv.bases.")]
                bases.unflatten(0, (FrequencyDynamicConv.BASES, -1))[:] = value
            elif weights[name].shape != value.shape:  # PCEN's input channels start without effect
                weights[name].zero_()[:, :1] = value
            else:
                weights[name].copy_(value)


def states_of(encoders: Sequence[Encoder], x: Tensor) -> list[Tensor]:
    """Returns each encoder's BiGRU output."""
    return run_together([encoder.gru for encoder in encoders], [encoder.cnn(x) for encoder in encoders])

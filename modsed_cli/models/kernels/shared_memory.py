"""Works out whether the Triton scan fits in a GPU's shared memory, without importing Triton."""

import torch

LARGEST_TILE = 128


def tile_for(cells: int) -> int:
    return max(1 << (cells - 1).bit_length(), 16)


def needed_bytes(cells: int, resident: bool) -> int:
    """Returns the shared memory for working space and bf16 weights: three gates' if `resident`, or else one gate's."""
    tile = tile_for(cells)
    return (3 if resident else 1) * tile * tile * 2 + 160 * tile


def bytes_on(device: torch.device) -> int:
    card = torch.cuda.get_device_properties(device)
    return getattr(card, "shared_memory_per_block_optin", card.shared_memory_per_block)  # AMD cards have no opt-in


def scan_fits(cells: int, device: torch.device) -> bool:
    return cells <= LARGEST_TILE and needed_bytes(cells, resident=False) <= bytes_on(device)

"""What the Triton scan needs of a card's shared memory. This imports no Triton."""

import torch

LARGEST_TILE = 128


def tile_for(cells: int) -> int:
    return max(1 << (cells - 1).bit_length(), 16)


def needed_bytes(cells: int, resident: bool) -> int:
    """Three gates' bf16 weights if they stay `resident`, or else one at a time; and working space."""
    tile = tile_for(cells)
    return (3 if resident else 1) * tile * tile * 2 + 160 * tile


def bytes_on(device: torch.device) -> int:
    card = torch.cuda.get_device_properties(device)
    return getattr(card, "shared_memory_per_block_optin", card.shared_memory_per_block)  # AMD's lack it


def scan_fits(cells: int, device: torch.device) -> bool:
    return cells <= LARGEST_TILE and needed_bytes(cells, resident=False) <= bytes_on(device)

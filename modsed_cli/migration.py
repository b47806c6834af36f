"""Opens what earlier releases stored."""

import re
from typing import Any

from torch import Tensor

DETECTOR = r"^((?:weights|best|(?:task|adam)\.(?:student|teacher))\.)"  # in a model, and in a training's state


def renamed_from_version_1(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Version 2 lays a detector's weights out as branches, a join and a head. Their values are the same."""
    stacks = {match[2] for name in tensors if (match := re.match(DETECTOR + r"branches\.(\d+)", name))}
    moves = {
        r"branches\.(\d+)\.": r"branches.\2.cnn.",
        r"encoders\.": "branches.0.members.",
        r"embedding\.": f"branches.{len(stacks) or 1}.project.",
        r"join\.": "join.layers.",
        r"(hidden|scores|attention)\.": r"head.\2.",
    }

    def renamed(name: str) -> str:
        old = next((old for old in moves if re.match(DETECTOR + old, name)), None)
        return re.sub(DETECTOR + old, r"\1" + moves[old], name) if old else name

    return {renamed(name): tensor for name, tensor in tensors.items()}


def current_record(record: dict[str, Any]) -> dict[str, Any]:
    """A training's record, whose validation scores used to be called merits."""
    return {"validation_scores" if name == "merits" else name: value for name, value in record.items()}

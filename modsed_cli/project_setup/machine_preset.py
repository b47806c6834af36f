"""The preset of a new project, where none is asked for."""

from modsed_cli.config.settings import Preset
from modsed_cli.core.logs import log


def preset_for_this_machine() -> Preset:
    from modsed_cli.runtime.devices import choose_device

    if choose_device().type == "cuda":
        log.info("There is a GPU, so the preset is paper.")
        return "paper"
    log.info("There is no GPU, so the preset is small.")
    return "small"

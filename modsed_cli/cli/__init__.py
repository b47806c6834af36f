"""The `modsed` command. Each command's module imports heavy code only when it runs, so help is quick."""

import io
import re
import signal
import sys

import typer

from modsed_cli.cli import (
    demo,
    detect,
    experiment,
    export,
    features,
    finetune,
    init,
    labels,
    modulation_spectrum,
    pretrain,
    report,
    ripple_probe,
    score,
    suggest,
    summary,
    synth,
)
from modsed_cli.cli.console import showing_notes
from modsed_cli.core.caller import command_line
from modsed_cli.core.errors import ModsedError, UsageError
from modsed_cli.core.logs import log

TORCH_OUT_OF_MEMORY = "out of memory|can't allocate memory"  # on a GPU, and on a CPU

app = typer.Typer(
    help="Sound event detection: which sound, from when to when.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    demo.demo,
    labels.labels,
    init.init,
    synth.synth,
    features.features,
    modulation_spectrum.modulation_spectrum,
    pretrain.pretrain,
    ripple_probe.ripple_probe,
    finetune.finetune,
    score.score,
    detect.detect,
    summary.summary,
    suggest.suggest,
    report.report,
    export.export,
    experiment.experiment,
):
    app.command()(command)


class _Interrupted(BaseException):
    """Like KeyboardInterrupt, which typer would turn into a status of its own."""


def _interrupt(*_: object) -> None:
    raise _Interrupted


@command_line()
@showing_notes()
def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 when done, 1 on a failure (also in part), and 2 on wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected labels must read back, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    previous = {number: signal.signal(number, _interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        app(arguments, prog_name="modsed")
    except ModsedError as error:
        log.error(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        log.error(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}.")
        sys.exit(1)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search(TORCH_OUT_OF_MEMORY, str(error)):
            raise
        log.error("There is not enough memory. If this is a training, use smaller batches or a smaller model.")
        sys.exit(1)
    except _Interrupted:
        log.error("Interrupted. What was finished is kept, and the same command carries on.")
        sys.exit(1)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

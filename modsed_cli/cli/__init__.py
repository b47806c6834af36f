"""The `modsed` command. It only parses and prints: the functions of `api` do the work."""

import atexit
import gc
import io
import os
import re
import signal
import subprocess
import sys
from typing import Annotated

import typer

import modsed_cli
from modsed_cli.api.detect import DetectOptions
from modsed_cli.api.embed import EmbedOptions
from modsed_cli.api.experiment import ExperimentOptions
from modsed_cli.api.export import ExportOptions
from modsed_cli.api.features import FeaturesOptions
from modsed_cli.api.finetune import FinetuneOptions
from modsed_cli.api.init import InitOptions
from modsed_cli.api.labels import LabelsOptions
from modsed_cli.api.modulation_spectrum import ModulationSpectrumOptions
from modsed_cli.api.pretrain import PretrainOptions
from modsed_cli.api.report import ReportOptions
from modsed_cli.api.review import ReviewOptions, SheetOptions
from modsed_cli.api.ripple_probe import RippleProbeOptions
from modsed_cli.api.runs import RunsOptions
from modsed_cli.api.score import ScoreDetectionsOptions, ScoreFilesOptions, ScoreOnOptions, ScoreOptions
from modsed_cli.api.suggest import SuggestOptions
from modsed_cli.api.summary import SummaryOptions
from modsed_cli.api.synth import SynthOptions
from modsed_cli.cli import demo, projects, review, runs, scoring, surveys, training
from modsed_cli.cli.console import showing_notes
from modsed_cli.cli.flags import with_flags
from modsed_cli.core.caller import command_line
from modsed_cli.core.errors import ModsedError, NeedsNewProcess, UsageError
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
    with_flags(demo.demo, demo.DemoOptions),
    with_flags(projects.labels, LabelsOptions),
    with_flags(projects.init, InitOptions),
    with_flags(projects.synth, SynthOptions),
    with_flags(projects.features, FeaturesOptions),
    with_flags(training.modulation_spectrum, ModulationSpectrumOptions),
    with_flags(training.pretrain, PretrainOptions),
    with_flags(training.ripple_probe, RippleProbeOptions),
    with_flags(training.finetune, FinetuneOptions),
    with_flags(runs.runs, RunsOptions),
    with_flags(scoring.score, ScoreOptions, ScoreOnOptions, ScoreDetectionsOptions, ScoreFilesOptions),
    with_flags(surveys.detect, DetectOptions, without=["threshold", "class_thresholds"]),
    with_flags(review.review, ReviewOptions, SheetOptions),
    with_flags(surveys.summary, SummaryOptions),
    with_flags(surveys.suggest, SuggestOptions, without=["folder"]),
    with_flags(scoring.report, ReportOptions),
    with_flags(training.embed, EmbedOptions),
    with_flags(scoring.export, ExportOptions),
    with_flags(training.experiment, ExperimentOptions),
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"modsed {modsed_cli.__version__}")
        raise typer.Exit


@app.callback()
def _general_flags(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_print_version)] = False,
) -> None:
    pass


class _Interrupted(BaseException):
    """Raised on SIGINT or SIGTERM, in place of KeyboardInterrupt, which typer would turn into its own exit status."""


def _interrupt(*_: object) -> None:
    raise _Interrupted


def _start_again(variables: dict[str, str]) -> None:
    command, environment = [sys.executable, *sys.orig_argv[1:]], os.environ | variables
    sys.stdout.flush()
    if sys.platform == "win32":  # there, exec would not keep the shell waiting
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the new process too, which saves first
        sys.exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)


@command_line()
@showing_notes()
def main(arguments: list[str] | None = None) -> None:
    """Runs the command line. Exits with 0 on success, 1 on a complete or partial failure, and 2 on wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected labels must be UTF-8 in any locale, to be read back
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    # torch's many objects never become garbage, but Python would search them for it many times, and again at exit.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    previous = {number: signal.signal(number, _interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        app(arguments, prog_name="modsed")
    except ModsedError as error:
        if isinstance(error, NeedsNewProcess) and arguments is None:  # or else the process is another program's
            _start_again(error.environment)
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

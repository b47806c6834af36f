"""The guide's commands on real labelled recordings, scored on their test parts.

python benchmarks/real_recordings.py DATA [--soundscapes PROJECT] [--rows NAME ...] [--seeds 0 1 2] [--work DIR]

DATA holds finch/, birds/, lungs/, dawn/ and mice/, each with train/ and test/ of FLAC files and Audacity tracks, and
esc10/, with a folder of clips for each class. Every detection in ESC-10 counts as a false alarm.
With --work, finished trainings are kept, and several copies of this command can share the rows or seeds.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
import soundfile
from filelock import FileLock
from label_budgets import all_labels, few, first_half, lay_out, share_of, survey_of
from processes import modsed

import modsed_cli
from modsed_cli.annotations.readers import read_labels
from modsed_cli.annotations.verdicts import read_verdicts, verdict_text
from modsed_cli.metrics.matching import match
from modsed_cli.reporting.tables import markdown

TITLES = {
    "event_f1_micro": "event F1",
    "event_f1_macro_common": "macro F1",
    "found_over_true": "found / true",
    "esc_per_hour": "an hour in ESC-10",
    "sequence_error": "sequence error",
    "onset_error_ms": "onset ms",
    "psds1": "PSDS1",
    "psds2": "PSDS2",
}


class Row(NamedTuple):
    data: str
    budget: object = all_labels
    flags: str = ""
    targets: tuple = ()  # if given, only these classes are scored
    reviews: str = ""  # the row whose detections in the unlabelled audio get verdicts


def survey(*targets):
    return Row("birds", survey_of(targets), targets=targets)


WHISPER = "--embeddings openai/whisper-"
LABELS_ONLY = "--set finetune.batch_unlabeled=0"
ONE_NETWORK = "--set finetune.members=1"
VERDICTS = 200
ROWS = {
    "finch": Row("finch"),
    "birds": Row("birds"),
    "lungs": Row("lungs"),
    "dawn": Row("dawn"),
    "mice": Row("mice"),
    "survey-1": survey("Parcae_call", "Oriori_song", "Serser_song"),
    "survey-2": survey("Cetcet_song", "Lusmeg_song", "Pyrpyr_call"),
    "survey-3": survey("Sylund_song", "Phycol_song", "Turmer_call"),
    "soundscapes": Row("soundscapes", flags="--recipe best"),
    "soundscapes-auto": Row("soundscapes", flags=f"--recipe auto {LABELS_ONLY}"),
    "soundscapes-whisper-tiny": Row("soundscapes", flags=f"--recipe best {WHISPER}tiny"),
    "soundscapes-whisper-base": Row("soundscapes", flags=f"--recipe best {WHISPER}base --embeddings-only"),
    "birds-whisper": Row("birds", flags=f"{WHISPER}tiny"),
    "finch-few": Row("finch", few),
    "finch-half": Row("finch", first_half),
    "lungs-few": Row("lungs", few),
    "lungs-few-labels-only": Row("lungs", few, LABELS_ONLY),
    "lungs-few-modvae": Row("lungs", few, f"{LABELS_ONLY} --init modvae"),
    "birds-fifth": Row("birds", share_of(20)),
}
for name in ("survey-1", "survey-2", "survey-3"):
    ROWS[f"{name}-verdicts"] = ROWS[name]._replace(reviews=name)
    ROWS[f"{name}-one"] = ROWS[name]._replace(flags=ONE_NETWORK)
    ROWS[f"{name}-labels-only"] = ROWS[name]._replace(flags=f"{ONE_NETWORK} {LABELS_ONLY}")
    ROWS[f"{name}-modvae"] = ROWS[name]._replace(flags=f"{ONE_NETWORK} --init modvae")
for name in ("birds", "dawn", "survey-1", "survey-2", "survey-3"):  # BIRDNET is the path of version 2.4
    ROWS[f"{name}-birdnet"] = ROWS[name]._replace(flags=f"--embeddings {os.environ.get('BIRDNET', 'BirdNET.tflite')}")
for percent in (1, 4, 16):
    ROWS[f"lungs-{percent}%"] = Row("lungs", share_of(percent), LABELS_ONLY)
    ROWS[f"lungs-{percent}%-whisper"] = Row("lungs", share_of(percent), f"{WHISPER}tiny")
ROWS["lungs-whisper"] = Row("lungs", flags=f"{WHISPER}tiny")
CURVES = {
    "from scratch": ["lungs-1%", "lungs-4%", "lungs-16%", "lungs"],
    "with whisper-tiny": ["lungs-1%-whisper", "lungs-4%-whisper", "lungs-16%-whisper", "lungs-whisper"],
}
HEADLINE = list(ROWS)[:9]


def event_figures(test, detections, targets=()):
    return modsed_cli.score_detections(detections, test, classes=targets).metrics.overall


def false_alarms_per_hour(project, run, folder):
    """In ESC-10 without its fold 4, on which the generated sounds were chosen."""
    clips = sorted(folder.glob("*/[!4]*.ogg"))
    rows = modsed(project, "detect", *clips, *run)[0].splitlines()[1:]
    return sum(bool(row.split("\t")[1]) for row in rows) * 3600 / sum(soundfile.info(clip).duration for clip in clips)


def reviewed(row, seed, project, options):
    """A copy of the project, with a sheet of verdicts that the true labels have filled in.

    The threshold is lowered until the unlabelled audio has enough detections to draw them from.
    """
    measure(row.reviews, seed, options)
    copy, run = options.work / f"{row.reviews}-verdicts-{seed}", project / "work/runs" / f"{row.reviews}-{seed}"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(project, copy, symlinks=True, ignore=shutil.ignore_patterns("runs", "encoders"))
    unlabelled = [path for path in sorted(copy.glob("recordings/*.flac")) if not path.with_suffix(".txt").exists()]
    table, _ = modsed(copy, "detect", *unlabelled, "--run", run, "--threshold", 0.05, "--confidence")
    header, *rows = table.splitlines()
    for threshold in np.arange(0.35, 0, -0.05):
        if len(kept := [each for each in rows if float(each.split("\t")[4] or 0) > threshold]) >= VERDICTS:
            break
    (copy / "found.tsv").write_text("\n".join([header, *kept]))
    modsed(copy, "review", "found.tsv", "--sample", VERDICTS, "--out", sheet := copy / "sheet.csv")
    filled = []
    for each in read_verdicts(sheet):
        truth = read_labels((options.data / row.data / "train" / each.name).with_suffix(".txt"))[0].events
        filled.append(each._replace(answer="yes" if match(truth, [each.event]) else "no"))
    sheet.write_text(verdict_text(filled, copy))
    return copy


def measure(name, seed, options):
    row, record = ROWS[name], options.work / f"{name}-{seed}.json"
    if record.exists():
        return json.loads(record.read_text())
    mixed = row.data == "soundscapes"
    project = options.soundscapes if mixed else options.work / f"{row.data}-{row.budget.__name__}"
    with FileLock(options.work / f"{project.name}.lock"):
        if not (project / "modsed.toml").exists():
            lay_out(options.data / row.data, row.budget, project / "recordings")
            modsed(project, "init", "--from", "recordings")
        modsed(project, "features")
        if "modvae" in row.flags:
            modsed(project, "pretrain", "--steps", 800)
    if row.reviews:
        project = reviewed(row, seed, project, options)
    run = ["--run", f"{name}-{seed}"]
    _, figures = modsed(project, "finetune", *row.flags.split(), "--seed", seed, "--name", run[1], "--force")
    if mixed:
        figures |= json.loads(modsed(project, "score", *run, "--json")[0])
    else:
        detections, test = record.with_suffix(".tsv"), options.data / row.data / "test"
        table, cost = modsed(project, "detect", test, *run)
        detections.write_text(table)
        figures |= event_figures(test, detections, row.targets) | {"detection": cost["core_seconds"]}
        figures["found_over_true"] = figures["detected_events"] / figures["true_events"]
        figures["esc_per_hour"] = false_alarms_per_hour(project, run, options.data / "esc10")
    record.write_text(json.dumps(figures))
    return figures


def cell(values, digits):
    if None in values:
        return ""
    return f"{fmean(values):.{digits}f}" + (f" ± {stdev(values):.{digits}f}" if len(values) > 1 else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("--soundscapes", type=Path, help="the project of the ESC-10 soundscapes")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=HEADLINE, metavar="NAME")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.work = (options.work or Path(scratch)).resolve()
        options.work.mkdir(parents=True, exist_ok=True)
        table = [["", *TITLES.values(), "seconds", "core-seconds", "GB"]]
        for name in (name for name in options.rows if options.soundscapes or ROWS[name].data != "soundscapes"):
            runs = [measure(name, seed, options) for seed in options.seeds]
            digits = {"sequence_error": 4, "onset_error_ms": 1, "found_over_true": 2, "esc_per_hour": 0}
            scores = [cell([run.get(key) for run in runs], digits.get(key, 3)) for key in TITLES]
            costs = [f"{fmean(run[key] for run in runs):.0f}" for key in ("seconds", "core_seconds")]
            table.append([name, *scores, *costs, f"{max(run['gb'] for run in runs):.1f}"])
            print(markdown(table).splitlines()[-1], file=sys.stderr)
    print(markdown(table))


if __name__ == "__main__":
    main()

"""Whether labelling what `modsed suggest` picks beats labelling at random, with the true labels as the answers.

python benchmarks/suggest.py DATA [--sets birds lungs] [--seeds 0 1 2] [--steps N] [--minutes 6] [--work DIR]

Each seed labels random stretches for a third of --minutes, and trains on them. From that start, it labels suggested
stretches up to --minutes, and random ones up to --minutes and up to twice that. The start counts towards each total.
An event that crosses a stretch's edge is labelled whole, and that time counts too. No labels are spent on validation,
so every run keeps its last weights and default thresholds. Only the front end, which all runs share, is chosen from
all the training labels. With --work, finished trainings are kept.
"""

import argparse
import json
import math
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile
from real_recordings import LABELS_ONLY, cell, event_figures

from modsed_cli import features, load, suggest
from modsed_cli.analysis.suggestions import tiles
from modsed_cli.annotations.events import Annotation
from modsed_cli.annotations.pairing import pair
from modsed_cli.annotations.writers import AnnotatedRecording, render
from modsed_cli.config.project import Project
from modsed_cli.core import files
from modsed_cli.core.spans import joined, length, overlap
from modsed_cli.data.groups import plain_rule
from modsed_cli.project_setup.front_end import choose_settings
from modsed_cli.project_setup.project_file import project_text
from modsed_cli.reporting.tables import markdown

TOTALS = {"start": 1 / 3, "suggested": 1, "random": 1, "random-double": 2}  # as multiples of --minutes
POOL = 10  # likewise: each seed chooses among so much audio, since hearing more would cost more than training


class Simulation:
    """One set's project. Its one split is rewritten for each training, and its features stay."""

    def __init__(self, name, options):
        self.data, self.home, self.options = options.data / name, options.work / name, options
        self.seconds = {path.name: soundfile.info(path).duration for path in sorted(self.data.glob("train/*.flac"))}
        self.truth = pair([self.data / "train"], list(self.seconds)).annotations
        if not (chosen := self.home / "settings.json").exists():
            settings, recordings = {}, [(self.data / "train" / name, each) for name, each in self.truth.items()]
            for table, key, value, _ in choose_settings(recordings, "small"):
                settings.setdefault(table, {})[key] = value
            files.write(chosen, json.dumps(settings))
        self.settings, self.group = json.loads(chosen.read_text()), plain_rule(self.truth) or ""

    def pool(self, seed):
        """A folder of recordings without their labels."""
        folder, names = self.home / f"pool-{self.options.minutes:g}-{seed}", list(self.seconds)
        folder.mkdir(exist_ok=True)
        random.Random(seed).shuffle(names)
        left = POOL * 60 * self.options.minutes
        while names and left > 0:
            left -= self.seconds[name := names.pop()]
            if not (folder / name).exists():
                (folder / name).symlink_to(self.data / "train" / name)
        return folder

    def project(self, pool, labels):
        split = {"role": "strong", "audio": pool.name, "labels": labels}
        text = project_text({"preset": "small", "group": self.group}, self.settings, {"strong": split})
        files.write(self.home / "modsed.toml", text)
        return self.home

    def answers(self, stretches, seconds):
        """The true labels of the first stretches that fill this time, and the time that they really cover."""
        annotations, covered = {}, {}
        for name, span in stretches:
            if sum(covered.values()) >= seconds:
                break
            spans = joined([span, *(annotations[name].labelled if name in annotations else ())])
            events = [event for event in self.truth[name].events if overlap(event[:2], spans)]
            annotations[name] = Annotation(name, "", events, labelled=spans, ignored=self.truth[name].ignored)
            covered[name] = length(annotations[name].known(self.seconds[name]))
        marked = [
            AnnotatedRecording(name, self.seconds[name], 0, each.events_and_spans(math.inf))
            for name, each in annotations.items()
        ]
        return render("tsv", marked, exact=True), sum(covered.values())

    def stretches(self, arm, seed, pool):
        """In the order in which they are labelled. Every arm begins with the start's."""
        context = Project.open(self.project(pool, "none.tsv")).grid.sizes.clip_seconds
        names, total = sorted(path.name for path in pool.iterdir()), 60 * self.options.minutes
        at_random = [(name, span) for name in names for span in tiles([(0, self.seconds[name])], context)]
        random.Random(seed).shuffle(at_random)
        if arm != "suggested":
            return at_random
        start, table = self.run_name("start", seed), self.home / f"{self.run_name('start', seed)}.tsv"
        known = pair([table], names).annotations
        begun = [(name, span) for name, each in known.items() for span in each.labelled]
        left = total - 60 * self.measure("start", seed)["minutes"]
        found = suggest(pool, load(start, project=self.home), minutes=left / 60, project=self.project(pool, table.name))
        return begun + [(each.recording.name, each.span) for each in found.stretches]

    def run_name(self, arm, seed):
        return f"{arm}-{round(60 * self.options.minutes)}s-{self.options.steps or 'auto'}-{seed}"

    def measure(self, arm, seed):
        name = self.run_name(arm, seed)
        if (record := self.home / f"{name}.json").exists():
            return json.loads(record.read_text())
        pool = self.pool(seed)
        table, seconds = self.answers(self.stretches(arm, seed, pool), 60 * self.options.minutes * TOTALS[arm])
        files.write(self.home / f"{name}.tsv", table)
        features(self.project(pool, f"{name}.tsv"))
        flags = [*LABELS_ONLY.split(), "--seed", str(seed), "--name", name]
        flags += ["--steps", str(self.options.steps)] if self.options.steps else []
        # Its status is not checked, since a run that learned nothing is a result too. A missing one fails to open.
        subprocess.run([sys.executable, "-m", "modsed_cli", "finetune", *flags], cwd=self.home, stdout=sys.stderr)
        run, detections = load(name, project=self.home), self.home / f"{name}-test.tsv"
        found = [
            AnnotatedRecording(path.name, 0, 0, run.detect(path)) for path in sorted(self.data.glob("test/*.flac"))
        ]
        files.write(detections, render("tsv", found))
        figures = event_figures(self.data / "test", detections) | {"minutes": seconds / 60, "classes": len(run.classes)}
        files.write(record, json.dumps(figures))
        return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("--sets", nargs="+", default=["birds", "lungs"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--steps", type=int, help="by default, as many as the labels call for")
    parser.add_argument("--minutes", type=float, default=6)
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    columns = {"minutes": 1, "classes": 0, "event_f1_micro": 3, "event_f1_macro_common": 3}
    table = [["set", "choice", "labelled minutes", "classes", "event F1", "macro F1"]]
    with tempfile.TemporaryDirectory() as scratch:
        options.work = (options.work or Path(scratch)).resolve()
        for name in options.sets:
            simulation = Simulation(name, options)
            for arm in TOTALS:
                runs = [simulation.measure(arm, seed) for seed in options.seeds]
                cells = [cell([run[key] or 0 for run in runs], digits) for key, digits in columns.items()]
                table.append([name, arm, *cells])
                print(markdown(table).splitlines()[-1], file=sys.stderr)
    print(markdown(table))


if __name__ == "__main__":
    main()

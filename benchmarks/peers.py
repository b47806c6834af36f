"""modsed beside vak's TweetyNet and DAS: the same recordings, the same scorer, and one core with only AVX2.

python3.12 -m venv PEERS && PEERS/bin/pip install vak==1.1.0 das==1.0.1 "numba>=0.61"
python benchmarks/peers.py DATA PEERS/bin/python [--sets finch lungs mice] [--work DIR]

DATA is as for real_recordings.py. Each peer trains for as many core-seconds as modsed's whole `finetune` takes, and
for ten times as many. Only its training loop is charged. Detection is the whole command, on the test part.
With --work, finished trainings are kept, and several copies of this command can share the sets. modsed's
trainings there count as they are, so they must be from this command.
"""

import argparse
import csv
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import fmean

import real_recordings
import soundfile
from processes import AVX2, ONE_CORE, cost_of

from modsed_cli.annotations.readers import read_labels
from modsed_cli.reporting.tables import markdown

SETS, SEEDS, TIMES = ["finch", "lungs", "mice"], (0, 1, 2), (1, 10)
PEERS = {"vak": "TweetyNet", "das": "DAS"}
# modsed tells glibc to keep freed memory, which saves page faults, so the peers get that too.
KEPT_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "-1"}
SCORES = {"event_f1_micro": 3, "event_f1_macro_common": 3, "sequence_error": 3, "onset_error_ms": 1}


def for_peers(source, folder, labelled):
    """The recordings as WAV, which vak needs. Neither peer can hold two events at once, so an overlap is cut off."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in source.glob("*.flac"):
        soundfile.write(folder / f"{path.stem}.wav", *soundfile.read(path, dtype="int16"))
        if labelled:
            rows, free = [("name", "start_seconds", "stop_seconds")], 0
            for event in sorted(read_labels(path.with_suffix(".txt"))[0].events):
                if event.offset > free:
                    rows.append((event.label, max(event.onset, free), free := event.offset))
            with (folder / f"{path.stem}_annotations.csv").open("w", newline="") as file:
                csv.writer(file).writerows(rows)
    return folder


def peer_figures(peer, name, seconds, model, options):
    source, record = options.data / name, model / "figures.json"
    command = [options.python, Path(__file__).with_name("peer_commands.py"), peer]
    if not (model / "training.json").exists():
        shutil.rmtree(model, ignore_errors=True)
        model.mkdir()
        training = for_peers(source / "train", options.work / f"{name}-{peer}-train", labelled=True)
        cost_of([*command, "train", name, training, model, seconds], model)
    if not record.exists():
        test = for_peers(source / "test", options.work / f"{name}-{peer}-test", labelled=False)
        _, cost = cost_of([*command, "detect", name, test, model], model)
        figures = real_recordings.event_figures(source / "test", model / "detections.tsv")
        record.write_text(json.dumps(figures | {"detection": cost["core_seconds"]}))
    return json.loads(record.read_text()) | json.loads((model / "training.json").read_text())


def row(name, system, runs):
    scores = [real_recordings.cell([run.get(key) for run in runs], digits) for key, digits in SCORES.items()]
    training = f"{fmean(run['core_seconds'] for run in runs):.0f}"
    ending = "" if runs[0].get("converged", True) else f", stopped after {runs[0]['steps']} steps"
    return [name, system, *scores, training + ending, f"{fmean(run['detection'] for run in runs):.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("python", type=lambda text: Path(text).absolute(), help="of the peers' environment")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    os.environ.update(AVX2 | ONE_CORE | KEPT_MEMORY)
    titles = [real_recordings.TITLES[key] for key in SCORES]
    table = [["", "", *titles, "training, core-seconds", "detection, core-seconds"]]
    with tempfile.TemporaryDirectory() as scratch:
        options.work = (options.work or Path(scratch)).resolve()
        options.work.mkdir(parents=True, exist_ok=True)
        for name in options.sets:
            ours = [real_recordings.measure(name, seed, options) for seed in SEEDS]
            table.append(row(name, "modsed", ours))
            for peer in options.peers:
                for times in TIMES:
                    seconds, model = times * fmean(run["core_seconds"] for run in ours), f"{name}-{peer}-{times}"
                    table.append(
                        row(name, PEERS[peer], [peer_figures(peer, name, seconds, options.work / model, options)])
                    )
                    print(markdown(table).splitlines()[-1], file=sys.stderr)
    print(markdown(table))


if __name__ == "__main__":
    main()

"""Trains and runs vak's TweetyNet and DAS. peers.py starts it with the peers' own Python, which has no modsed.

python benchmarks/peer_commands.py vak|das train SET RECORDINGS MODEL SECONDS
python benchmarks/peer_commands.py vak|das detect SET RECORDINGS MODEL

RECORDINGS has WAV files and, for training, a table NAME_annotations.csv for each. MODEL is a folder, which gets
training.json and detections.tsv.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import lightning
import pandas as pd
import torch

# Those of Cohen et al. (2022) for this finch. The others get vak's logarithm and the sounds' own frequency range, and
# the mice a frame of 1 ms.
VAK_SPECTROGRAMS = {
    "finch": {"step_size": 64},
    "lungs": {"step_size": 64, "transform_type": "log_spect", "freq_cutoffs": [50, 1200]},
    "mice": {"step_size": 256, "transform_type": "log_spect", "freq_cutoffs": [30_000, 120_000]},
}
VAK_VALIDATION_SECONDS = {"finch": 80, "lungs": 400, "mice": 5}
VAK_MODEL = {"name": "TweetyNet", "network": {"hidden_size": 256}, "optimizer": {"lr": 1e-3}, "loss": {}, "metrics": {}}
VAK_TRAINER = {"accelerator": "cpu", "devices": 1}
# Changes to DAS's preset for birdsong: the mouse network of Steinfath et al. (2021), and its manual's general advice.
DAS_NETWORKS = {
    "finch": {},
    "lungs": {"num_time_steps": 8192, "chunk_stride": 7168, "frontend_hop_seconds": 16 / 8000, "encoder_num_layers": 3},
    "mice": {
        "num_time_steps": 8192,
        "chunk_stride": 7168,
        "frontend_hop_seconds": 16 / 250_000,
        "encoder_num_layers": 2,
        "encoder_kernel_size": 16,
    },
}
# The shortest event and the longest gap that DAS fills, in ms. Both leave these to the user, to suit the sounds.
SHORTEST_AND_GAP = {"finch": (20, 0), "lungs": (200, 100), "mice": (3, 5)}


class Budget(lightning.Callback):
    """Ends a training after so many core-seconds in its loop. The peer then validates, and keeps its best weights."""

    def __init__(self, seconds):
        self.seconds, self.began, self.record = seconds, 0, {"converged": True}

    def on_train_start(self, trainer, _):
        self.began = time.process_time()

    def on_train_batch_end(self, trainer, *_):
        self.record |= {"steps": trainer.global_step, "core_seconds": time.process_time() - self.began}
        if self.record["core_seconds"] > self.seconds:
            trainer.should_stop, self.record["converged"] = True, False

    def join_every_trainer(self):
        """Neither peer takes a callback."""
        fit = lightning.Trainer.fit

        def within_budget(trainer, *arguments, **options):
            trainer.callbacks.insert(0, self)
            fit(trainer, *arguments, **options)

        lightning.Trainer.fit = within_budget


def vak_dataset(name, recordings, scratch, purpose, **more):
    import attrs
    import dask
    import vak

    with dask.config.set(scheduler="synchronous"):
        spectrogram = vak.config.spect_params.SpectParamsConfig(fft_size=512, **VAK_SPECTROGRAMS[name])
        _, path = vak.prep.frame_classification.prep_frame_classification_dataset(
            recordings, "spect", purpose, scratch, "wav", spect_params=attrs.asdict(spectrogram), **more
        )
    return {"name": None, "path": path, "splits_path": None, "params": {"window_size": 176}}


def vak_train(name, recordings, model, scratch):
    import vak

    labels, linked = set(), scratch / "recordings"
    linked.mkdir()
    for wave in recordings.glob("*.wav"):
        table = pd.read_csv(wave.with_name(f"{wave.stem}_annotations.csv"))
        labels.update(table["name"])
        if len(table):  # vak takes no recording without an event
            (linked / wave.name).symlink_to(wave)
            table.set_axis(["label", "onset_s", "offset_s"], axis=1).to_csv(linked / f"{wave.name}.csv", index=False)
    split = {"train_dur": -1, "val_dur": VAK_VALIDATION_SECONDS[name]}
    dataset = vak_dataset(name, linked, scratch, "train", annot_format="simple-seq", labelset=labels, **split)
    vak.train.frame_classification.train_frame_classification_model(
        VAK_MODEL, dataset, VAK_TRAINER, 8, 50, 0, results_path=model, val_step=400, ckpt_step=200, patience=4
    )


def vak_detect(name, recordings, model, scratch):
    import vak

    vak.predict.frame_classification.predict_with_frame_classification_model(
        VAK_MODEL,
        vak_dataset(name, recordings, scratch, "predict"),
        VAK_TRAINER,
        model / "TweetyNet/checkpoints/max-val-acc-checkpoint.pt",
        model / "labelmap.json",
        num_workers=0,
        frames_standardizer_path=model / "FramesStandardizer",
        annot_csv_filename="found.csv",
        output_dir=scratch,
        min_segment_dur=SHORTEST_AND_GAP[name][0] / 1000,
        majority_vote=True,
    )
    found = pd.read_csv(scratch / "found.csv")
    return [(Path(row.notated_path).stem, row.onset_s, row.offset_s, row.label) for row in found.itertuples()]


def das_preset(mode):
    from das.config import load_builtin_config_mapping

    return load_builtin_config_mapping("zebra-finch", mode=mode)


def das_train(name, recordings, model, scratch):
    import das

    folders = {"data_dir": str(recordings), "output_dir": str(model)}
    das.train(das_preset("train"), **folders, **DAS_NETWORKS[name], test_fraction=0, seed=0, accelerator="cpu")


def das_detect(name, recordings, model, scratch):
    import das

    (checkpoint,), (shortest, gap) = model.glob("checkpoints/*.ckpt"), SHORTEST_AND_GAP[name]
    paths = {"data_dir": str(recordings), "output_dir": str(scratch), "checkpoint": str(checkpoint)}
    das.predict(das_preset("predict"), **paths, min_syllable_ms=shortest, fill_gap_ms=gap, accelerator="cpu")
    return [
        (table.stem.removesuffix("_annotations"), row.start_seconds, row.stop_seconds, row.name)
        for table in scratch.glob("*.csv")
        for row in pd.read_csv(table).dropna(subset="start_seconds").itertuples()
    ]


def main(peer, action, name, recordings, model, seconds=None):
    torch.set_flush_denormal(True)  # these would slow the peers down on a CPU
    model, run = Path(model), globals()[f"{peer}_{action}"]
    with tempfile.TemporaryDirectory() as scratch:
        if action == "train":
            lightning.seed_everything(0)
            (budget := Budget(float(seconds))).join_every_trainer()
            run(name, Path(recordings), model, Path(scratch))
            (model / "training.json").write_text(json.dumps(budget.record))
        else:
            events = run(name, Path(recordings), model, Path(scratch))
            rows = [f"{stem}.flac\t{on}\t{off}\t{label}" for stem, on, off, label in events if off > on]
            empty = {wave.stem for wave in Path(recordings).glob("*.wav")} - {row.partition(".flac")[0] for row in rows}
            rows += [f"{stem}.flac\t\t\t" for stem in empty]
            (model / "detections.tsv").write_text("\n".join(["filename\tonset\toffset\tevent_label", *rows]))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Training folders with fewer labels. A budget gives a recording's track as text, or None to leave it unlabelled."""

import zlib
from functools import cache

import soundfile


def all_labels(track):
    return track.read_text()


def few(track):
    """The recordings that the set's few.txt names."""
    return track.read_text() if track.stem in (track.parents[1] / "few.txt").read_text().split() else None


def first_half(track):
    """As a person would stop: after the event that is under way at half time."""
    half = soundfile.info(track.with_suffix(".flac")).duration / 2
    rows = [line.split("\t") for line in track.read_text().splitlines()]
    kept = [row for row in rows if float(row[0]) < half]
    stop = max([half, *(float(row[1]) for row in kept)])
    return "".join("\t".join(row) + "\n" for row in [["0", f"{stop:.6f}", "_labelled"], *kept])


def share_of(percent):
    """That share of the recordings, spread over all patients or sites. A larger share holds the smaller ones."""

    def budget(track):
        return track.read_text() if zlib.crc32(track.stem.encode()) % 100 < percent else None

    budget.__name__ = f"share_of_{percent}"
    return budget


def survey_of(targets):
    """Only the targets are marked, and only in two of every three recordings that a target opens."""

    def rows_in(track):
        return [row for row in track.read_text().splitlines(keepends=True) if row.split()[2] in targets]

    @cache
    def labelled_in(folder):
        opened = {target: [] for target in targets}
        for track in sorted(folder.glob("*.txt")):
            if rows := rows_in(track):
                opened[rows[0].split()[2]].append(track)
        return {track for tracks in opened.values() for track in set(tracks) - set(tracks[2::3])}

    def budget(track):
        return "".join(rows_in(track)) if track in labelled_in(track.parent) else None

    budget.__name__ = f"survey_of_{targets[0]}"
    return budget


def lay_out(data, budget, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for audio in sorted((data / "train").glob("*.flac")):
        (folder / audio.name).unlink(missing_ok=True)
        (folder / audio.name).symlink_to(audio)
        if (text := budget(audio.with_suffix(".txt"))) is not None:
            (folder / audio.name).with_suffix(".txt").write_text(text)

"""What a run's networks are fed: a recording's log-mels, and a pretrained model's rows."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from modsed_cli.audio.sound import Sound
from modsed_cli.config.architecture import Embedding
from modsed_cli.config.settings import Features
from modsed_cli.data.logmel import LogMel
from modsed_cli.data.store import Extractor, FeatureStore
from modsed_cli.models.pretrained import model_of
from modsed_cli.models.pretrained.embedder import Embedder
from modsed_cli.models.pretrained.last_layer import LastLayerEmbedder
from modsed_cli.models.runtime import Runtime


@cache
def extractor_for(source: Features | Embedding, runtime: Runtime) -> Extractor:
    if isinstance(source, Features):
        return LogMel(source)
    if source.layers:
        return Embedder(model_of(source), source, runtime)
    return LastLayerEmbedder.of(source, runtime.device)


def rows_of(
    sound: Sound, source: Features | Embedding, runtime: Runtime, cached: FeatureStore | None
) -> Iterator[np.ndarray]:
    if cached and isinstance(sound.source, Path) and (entry := cached.find(sound.source)) and entry.rows:
        return (cached.read(entry, start, start + 1024) for start in range(0, entry.rows, 1024))
    return extractor_for(source, runtime).rows(sound)

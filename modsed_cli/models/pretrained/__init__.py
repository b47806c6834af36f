"""The families of pretrained models that `--embeddings` takes."""

from functools import lru_cache
from typing import NamedTuple

from modsed_cli.config.architecture import Embedding, Family
from modsed_cli.core.errors import ModsedError
from modsed_cli.models.pretrained import ast, wav2vec2, whisper
from modsed_cli.models.pretrained.base import AudioModel
from modsed_cli.models.pretrained.sources import ModelSource, find


class AudioFamily(NamedTuple):
    model: type[AudioModel]
    model_types: tuple[str, ...]  # in transformers' config.json


AUDIO_FAMILIES: dict[Family, AudioFamily] = {
    "whisper": AudioFamily(whisper.Whisper, ("whisper",)),
    "wav2vec2": AudioFamily(wav2vec2.Wav2Vec2, ("wav2vec2", "hubert", "wavlm", "data2vec-audio", "unispeech-sat")),
    "ast": AudioFamily(ast.Ast, ("audio-spectrogram-transformer",)),
}


def family_of(source: ModelSource) -> Family:
    if "architecture" in source.config and "pretrained_cfg" in source.config:
        return "timm"
    kind = source.config.get("model_type")
    for name, family in AUDIO_FAMILIES.items():
        if kind in family.model_types:
            return name
    known = ", ".join(each for family in AUDIO_FAMILIES.values() for each in family.model_types)
    raise ModsedError(
        f"{source.name} is a {kind or 'nameless'} model. Supported are {known}, and timm's image networks."
    )


@lru_cache(maxsize=2)
def model_of(embedding: Embedding) -> AudioModel:
    """Loads the audio model that a run was trained with, and checks that its weights are the same."""
    model = AUDIO_FAMILIES[embedding.kind].model(find(embedding.source, embedding.revision))
    if model.weights != embedding.weights:
        raise ModsedError(f"The weights of {embedding.source} are not those that this run was trained with.")
    return model

"""Embeddings from a pretrained AST (one per 10 s) or Whisper encoder (one per 80 ms), through transformers."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from modsed_cli.config.architecture import Embedding
from modsed_cli.config.schema import digest
from modsed_cli.data.audio import Sound, pieces
from modsed_cli.errors import ModsedError
from modsed_cli.files import short_hash

RATE = 16_000
AST_SECONDS = 10
WHISPER_SECONDS, WHISPER_FRAME_RATE, WHISPER_POOL = 30, 50, 4


def identity_of(embedding: Embedding) -> dict[str, Any]:
    """The weights identify a cache, whatever name or folder they came by."""
    return embedding.model_dump(mode="json", exclude={"source"})


class Embedder:
    def __init__(self, source: str, device: torch.device) -> None:
        try:
            import transformers
        except ImportError as error:
            raise ModsedError('Embeddings need transformers: pip install ".[embeddings]" in the checkout.') from error
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        source = str(Path(source).resolve()) if Path(source).is_dir() else source
        try:
            kind = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False).model_type
            if kind not in ("whisper", "audio-spectrogram-transformer"):
                raise ModsedError(f"{source} is a {kind} model; --embeddings takes an AST or a Whisper model.")
            model = transformers.AutoModel.from_pretrained(source, dtype=torch.float32)
            self.preprocess = transformers.AutoFeatureExtractor.from_pretrained(source)
        except (OSError, ValueError) as error:
            raise ModsedError(f"Cannot load the embedding model {source}: {str(error).splitlines()[0]}") from error
        whisper = kind == "whisper"
        self.model = (model.encoder if whisper else model).eval()
        self.width = model.config.hidden_size
        self.embedding = Embedding(
            source=source,
            kind="whisper" if whisper else "ast",
            width=self.width,
            row_seconds=WHISPER_POOL / WHISPER_FRAME_RATE if whisper else AST_SECONDS,
            revision=digest([short_hash(weight.numpy().tobytes()) for weight in self.model.state_dict().values()]),
        )
        self.identity = identity_of(self.embedding)
        self.model.to(device)

    def rows(self, sound: Sound) -> Iterator[np.ndarray]:
        whisper = self.embedding.kind == "whisper"
        for index, piece in enumerate(pieces(sound.blocks(RATE), RATE * (WHISPER_SECONDS if whisper else AST_SECONDS))):
            if not whisper and index and len(piece) < RATE:
                return  # the previous embedding stands for a last scrap
            padded = np.pad(piece, (0, max(RATE // 10 - len(piece), 0)))
            (inputs,) = self.preprocess(padded, sampling_rate=RATE, return_tensors="pt").values()
            with torch.inference_mode():
                output = self.model(inputs.to(self.model.device))
            if whisper:
                pooled = output.last_hidden_state[0].unflatten(0, (-1, WHISPER_POOL)).mean(1)
                yield pooled[: -(-len(piece) * WHISPER_FRAME_RATE // (RATE * WHISPER_POOL))].cpu().numpy()
            else:
                yield output.pooler_output.cpu().numpy()

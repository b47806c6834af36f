"""Defines every setting, with its type and range. The defaults are the `paper` preset."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from modsed_cli.config import limits
from modsed_cli.config.schema import StrictModel, Tables

Count = Annotated[int, Field(ge=1)]
Width = Annotated[int, Field(ge=1, le=8192)]
Widths = Annotated[tuple[Width, ...], Field(min_length=3, max_length=16)]
Positive = Annotated[float, Field(gt=0)]
Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]

LatentBand = Literal["both", "low", "high"]
Init = Literal["modvae", "vae", "random"]
Prior = Literal["modulation", "standard"]
Objective = Literal["filtered", "literal"]
RecipeName = Literal["paper", "best", "auto"]
Preset = Literal["paper", "small"]
Method = Literal["median", "tuned", "boxes", "events"]


class Features(StrictModel):
    sample_rate: int = Field(16_000, ge=100, le=limits.SAMPLE_RATE)
    window_length: int = Field(1024, ge=16, le=2**16)
    hop_length: Count = 256
    n_mels: int = Field(128, ge=4, le=1024)
    f_min: Amount = 0
    f_max: Positive | None = None
    window: Literal["hamming", "hann"] = "hamming"
    mel_scale: Literal["htk", "slaney"] = "htk"
    level: Literal["absolute", "relative"] = "absolute"

    @property
    def top_hz(self) -> float:
        return self.f_max or self.sample_rate / 2

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.f_min < self.top_hz <= self.sample_rate / 2:
            raise ValueError(f"f_min must be under f_max, and f_max at most {self.sample_rate / 2:g} Hz")
        if self.hop_length > self.window_length:
            raise ValueError("hop_length must not exceed window_length, or some audio is never analysed")
        return self

    @property
    def identity(self) -> dict[str, Any]:
        """The key of the stored log-mels."""
        return {"kind": "log-mel", **self.model_dump(mode="json", exclude={"level"}), **self.chosen(include={"level"})}


class Sizes(StrictModel):
    """The `[model]` table."""

    clip_seconds: Positive = 10
    overlap: float = Field(0.2, ge=0.1, le=0.5)
    time_pool: Literal[1, 2, 4, 8] = 4
    channels: Widths = (16, 32, 64, 128, 128, 128, 128)
    strided: bool = False
    cells: Width = 128
    latent: Width = 100
    strf_pairs: Width = 32
    strf_channels: Widths = (128, 128, 128, 192, 256, 256)
    strf_cells: Width = 64
    task4b_channels: Width = 128
    residual_channels: tuple[Width, Width, Width, Width] = (16, 48, 64, 96)
    pyramid_widths: tuple[Width, Width, Width] = (32, 64, 192)


class Pretrain(StrictModel):
    fc: tuple[Positive, ...] = Field((0.8, 2.4, 4.0), min_length=1)
    prior: Prior = "modulation"
    objective: Objective = "filtered"
    epochs: Count = 50
    steps: Count | None = None
    batch: Count = 48
    learning_rate: Positive = 2e-4
    ema: Share = 0.999
    kl_weight: Amount = 1
    anneal_epochs: Count = 10
    anneal_power: float = Field(1, gt=0)
    halve_epochs: Count = 10
    decoder_width: Width = 512
    seed: Seed = 0


class Finetune(StrictModel):
    recipe: RecipeName = "paper"
    model: str = "multi-crnn"
    head: str = "frames"
    losses: tuple[str, ...] = ()  # loss terms besides those of the recipe and the model
    init: Init = "modvae"
    fc: Annotated[tuple[Positive, ...], Field(min_length=1, max_length=16)] | None = None
    band: LatentBand = "both"
    lags: tuple[Count, ...] = ()
    tcl_alphas: tuple[Amount, Amount] = (0.1, 0.03)
    strf: bool = False
    dynamic_conv: bool = False
    pcen: bool = False
    embeddings: str | None = None
    embeddings_only: bool = False
    embeddings_rate: Annotated[int, Field(ge=1000, le=2**22)] | None = None
    embedding_layers: Literal["all", "last"] = "all"
    tune_layers: int = Field(0, ge=0)
    tune_rate: Positive = 0.1
    dropout: float = Field(0.5, ge=0, le=0.9)
    members: Annotated[int, Field(ge=1, le=limits.MEMBERS)] | None = 1

    epochs: Count | None = 250
    steps: Count | None = None
    batch_strong: Count = 12
    batch_weak: Count = 12
    batch_unlabeled: int = Field(24, ge=0)
    batch_soft: Count = 32
    learning_rate: Positive = 1e-3
    warmup: Share = 0.2
    decay: Share = 0
    ema: Share = 0.999
    consistency: Amount = 2
    weak_weight: Amount = 1
    strong_share: float = Field(1, gt=0, le=1)
    weak_holdout: float = Field(0.1, ge=0, le=0.5)
    validations: Count = 50
    seed: Seed = 0

    mixup: Share = 0.5
    time_shift: Share = 0
    time_mask: Share = 0
    frequency_mask: Share = 0
    frequency_warp: float = Field(0, ge=0, le=0.5)
    filter_augment_db: Amount = 0
    frequency_shift: float = Field(0, ge=0, le=0.5)
    time_stretch: float = Field(0, ge=0, le=0.7)
    noise: Share = 0
    overlay: Share | None = None
    distractors: Share | None = 0
    variation: Share | None = 1

    @property
    def takes_model_file(self) -> bool:
        return (self.embeddings or "").lower().endswith((".onnx", ".tflite"))

    @property
    def has_embedding_branch(self) -> bool:
        """Whether the network trains on a pretrained model's output. Under the events head, a model file is fused."""
        return bool(self.embeddings) and not (
            self.takes_model_file and self.head == "events" and not self.embeddings_only
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.embeddings_rate and not self.takes_model_file:
            raise ValueError("embeddings_rate needs an ONNX or TFLite file in embeddings")
        if self.takes_model_file and (self.tune_layers or self.embedding_layers == "last"):
            raise ValueError("the layers of an ONNX or TFLite file can be neither tuned nor chosen")
        if (self.embeddings_only or self.tune_layers) and not self.embeddings:
            raise ValueError("embeddings_only and tune_layers need a model in embeddings")
        if self.distractors != 0 and self.has_embedding_branch:
            raise ValueError("distractors must be 0 with embeddings, which are computed from the recordings alone")
        if self.tune_layers and self.embedding_layers == "last":
            raise ValueError('tune_layers needs embedding_layers = "all"')
        return self


class Postprocess(StrictModel):
    method: Method = "median"
    median_frames: int = Field(7, ge=1, le=1001)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.median_frames % 2 == 0:
            raise ValueError("median_frames must be odd")
        return self


class Settings(StrictModel):
    features: Features = Features()
    model: Sizes = Sizes()
    pretrain: Pretrain = Pretrain()
    finetune: Finetune = Finetune()
    postprocess: Postprocess = Postprocess()
    plugins: dict[str, Tables] = Field(default_factory=dict)  # by the name of the part that takes them

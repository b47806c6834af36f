"""Audio files and arrays as streams of mono blocks at any rate. A recording is heard whole, or it is an error."""

from modsed_cli.data.audio.finding import ENDINGS, find_audio, is_audio
from modsed_cli.data.audio.sound import BadAudio, Sound, pieces

__all__ = ["ENDINGS", "BadAudio", "Sound", "find_audio", "is_audio", "pieces"]

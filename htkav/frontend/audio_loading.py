"""An utterance's waveform at the front end's rate, with any noise added."""

import contextlib
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from htkav.acoustic.digital_silence import fill_digital_silence
from htkav.acoustic.noise import NOISE_KINDS, SPEECH_NOISE_KINDS, add_noise, generate_noise
from htkav.corpus.utterance import Recording, Utterance
from htkav.errors import HtkavError
from htkav.formats.parameters import UNITS_PER_SECOND, Features
from htkav.frontend.config import NoiseConfig
from htkav.frontend.front_end import FrontEnd
from htkav.media.audio import Audio, mix_down
from htkav.media.container import resample_audio
from htkav.media.recordings import load_audio
from htkav.utils.choices import Modality
from htkav.utils.fingerprints import compute_fingerprint, get_file_signature

_MAX_TALKER_COUNT = 40  # Recordings that babble is made of.
_MAX_TALKER_SECONDS = 10


def get_recording_signature(recording: Recording) -> object:
    """Return a value that identifies a file and its version, or the content of an array."""
    if isinstance(recording, Path):
        return get_file_signature(recording)
    values = recording[0]
    return hashlib.sha256(values.tobytes()).hexdigest(), values.shape, recording[1]


class Waveform(NamedTuple):
    """Mono samples, and their place in the recording.

    Attributes:
        samples: Of shape (sample_count,), on the scale of 16-bit integers.
        start: The time of the first sample on the recording's clock, in seconds.
        recording_seconds: The duration of the whole recording.
        is_padding: Which samples replace digital silence, if any do.
    """

    samples: Features
    start: float
    recording_seconds: float
    is_padding: NDArray[np.bool_] | None = None


class AudioLoader:
    """Loads waveforms. Babble and speech-shaped noise are made of the `utterances`."""

    def __init__(
        self, front_end: FrontEnd, noise: NoiseConfig, utterances: Sequence[Utterance]
    ) -> None:
        self._front_end = front_end
        self._window = front_end.acoustic_config.windowsize
        self._noise = noise
        kind = os.fspath(noise.kind)
        self._kinds = kind.split(",") if noise.snr_range else [kind]
        self._noise_sources: dict[str | None, Features] = {}
        signatures = []
        if noise.snr is not None and set(self._kinds) - set(NOISE_KINDS):
            if not Path(kind).is_file():
                raise HtkavError(f"{kind}: is neither a file nor one of {', '.join(NOISE_KINDS)}")
            self._noise_sources[None] = self._load_clean(
                Utterance.from_paths(kind, audio=kind)
            ).samples
            signatures.append(get_file_signature(Path(kind)))
        elif noise.snr is not None and set(self._kinds) & set(SPEECH_NOISE_KINDS):
            talkers = [
                (u, source) for u in utterances if (source := u.get_recording(Modality.AUDIO))
            ]
            for utterance, recording in talkers[:: 1 + len(talkers) // _MAX_TALKER_COUNT]:
                with contextlib.suppress(HtkavError):  # Its own extraction will report the error.
                    samples = self._load_clean(utterance).samples
                    self._noise_sources[utterance.id] = samples[
                        : _MAX_TALKER_SECONDS * front_end.rate
                    ]
                    signatures.append(
                        (get_recording_signature(recording), utterance.start, utterance.end)
                    )
        self.fingerprint = compute_fingerprint(signatures)

    def _load_clean(self, utterance: Utterance) -> Waveform:
        rate = self._front_end.rate
        recording = utterance.get_recording(Modality.AUDIO)
        audio = load_audio(recording, rate) if isinstance(recording, Path) else recording
        assert isinstance(audio, Audio)
        origin = recording if isinstance(recording, Path) else utterance.id
        samples = resample_audio(mix_down(audio.samples), audio.rate, rate)
        recording_seconds = len(samples) / rate
        end_index = None if utterance.end is None else round(utterance.end * rate)
        samples = samples[round(utterance.start * rate) : end_index]
        if len(samples) * UNITS_PER_SECOND < self._window * rate:
            raise HtkavError(
                f"{origin}: its {len(samples) / rate:.3f} s of audio do not fill one frame"
            )
        if not samples.any():
            raise HtkavError(f"{origin}: its audio is wholly silent")
        return Waveform(samples, audio.start + utterance.start, recording_seconds)

    def load_waveform(self, utterance: Utterance) -> Waveform:
        """Return the waveform of an utterance. The noise depends on the utterance's ID."""
        waveform = self._load_clean(utterance)
        if self._front_end.fills_silence:
            samples, is_padding = fill_digital_silence(waveform.samples, self._front_end.rate)
            waveform = waveform._replace(samples=samples, is_padding=is_padding)
        if self._noise.snr is None:
            return waveform
        generator = self._noise.create_generator(utterance.id)
        snr_range = self._noise.snr_range
        kind = str(generator.choice(self._kinds)) if snr_range else self._kinds[0]
        sources = [samples for name, samples in self._noise_sources.items() if name != utterance.id]
        noise = generate_noise(kind, len(waveform.samples), generator, sources)
        snr = self._noise.snr + generator.uniform(-snr_range, snr_range)
        return waveform._replace(samples=add_noise(waveform.samples, noise, snr=snr))

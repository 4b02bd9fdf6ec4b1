"""A two-stream model's automatic weight for each utterance."""

import numpy as np

from htkav.asr.model import RecognitionModel
from htkav.formats.models import ModelSet
from htkav.frontend.pipeline import StreamFrames
from htkav.fusion.evidence import StreamScorer, collect_evidence, compare_dispersion
from htkav.fusion.weights import create_default_predictor
from htkav.utils.choices import Modality


class WeightEstimator:
    """Applies the predictor of `model`, with the densities of `model_set`, its parsed HMMs."""

    def __init__(self, model: RecognitionModel, model_set: ModelSet) -> None:
        self._dispersions = {m: np.array(model.dispersions[m]) for m in Modality.AV.streams}
        self._predictor = model.weight_predictor or create_default_predictor(
            is_trained_in_noise=model.is_trained_in_noise
        )
        states = model_set.get_states()
        self._scorers = {
            modality: StreamScorer([state.streams[index] for state in states])
            for index, modality in enumerate(Modality.AV.streams)
            if self._predictor.score_references
        }

    def estimate_weight(self, frames: StreamFrames) -> float:
        """Return the audio weight of an utterance that has both streams."""
        shifts = [compare_dispersion(frames[m], values) for m, values in self._dispersions.items()]
        scores = [scorer.summarise_scores(frames[m]) for m, scorer in self._scorers.items()]
        evidence = collect_evidence(shifts, scores, self._predictor.score_references)
        return self._predictor.predict_weight(evidence)

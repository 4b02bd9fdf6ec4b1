"""Audio-visual speech and speaker recognition, in HTK's files and with HTK's tools.

These names are the public API; docs/api.md describes it. They are imported on first use, so that
the drop-in tools start quickly.
"""

from htkav.version import __version__ as __version__
lazy from htkav.asr.cross_validation import CrossValidationResult, cross_validate
lazy from htkav.asr.decoding.decode import DecodingConfig
lazy from htkav.asr.decoding.results import Alignment, AlignmentResult, DecodingResult, Word
lazy from htkav.asr.features import extract_features
lazy from htkav.asr.recogniser import Recogniser
lazy from htkav.asr.training.config import TrainingConfig
lazy from htkav.asr.training.train import train_recogniser
lazy from htkav.corpus.corpus import Corpus
lazy from htkav.corpus.utterance import Utterance
lazy from htkav.engine.runtime import Runtime
lazy from htkav.errors import HtkavError
lazy from htkav.evaluation.comparison import Comparison, compare_systems
lazy from htkav.evaluation.late_fusion import FusionConfig, FusionResult, fuse_scores
lazy from htkav.evaluation.wer import WordErrors, compute_wer
lazy from htkav.frontend.arrays import compute_mfcc, compute_visual_features, track_mouth
lazy from htkav.frontend.config import FeatureConfig, NoiseConfig, ReductionConfig
lazy from htkav.frontend.feature_set import FeatureSet
lazy from htkav.frontend.pipeline import FeaturePipeline
lazy from htkav.frontend.reduction import fit_projection
lazy from htkav.fusion.rules import combine_scores, compute_log_posteriors, compute_score_dispersion
lazy from htkav.fusion.search import scale_weights, search_weights
lazy from htkav.hmm.decoding.sentences import WordModels
lazy from htkav.scoring.detection import DetCurve
lazy from htkav.speaker.enrolment import EnrolmentConfig, enrol_speakers
lazy from htkav.speaker.recogniser import SpeakerRecogniser
lazy from htkav.speaker.results import SpeakerScores, compute_trial_curve
lazy from htkav.steps.word_models import count_state_frames, join_word_models, train_word_models
lazy from htkav.subspace.neighbours import compute_deltas
lazy from htkav.utils.choices import (
    AdaptationMethod,
    AlignmentFormat,
    DeltaRate,
    EngineName,
    EnrolmentMethod,
    FusionRule,
    JoinLevel,
    Modality,
    ReductionMethod,
    SplitUnit,
    StreamFusion,
    Units,
    VideoDegradation,
    VisemeSet,
)
lazy from htkav.visual.timing import interpolate_frames

__all__ = [
    "AdaptationMethod",
    "Alignment",
    "AlignmentFormat",
    "AlignmentResult",
    "Comparison",
    "Corpus",
    "CrossValidationResult",
    "DecodingConfig",
    "DecodingResult",
    "DeltaRate",
    "DetCurve",
    "EngineName",
    "EnrolmentConfig",
    "EnrolmentMethod",
    "FeatureConfig",
    "FeaturePipeline",
    "FeatureSet",
    "FusionConfig",
    "FusionResult",
    "FusionRule",
    "HtkavError",
    "JoinLevel",
    "Modality",
    "NoiseConfig",
    "Recogniser",
    "ReductionConfig",
    "ReductionMethod",
    "Runtime",
    "SpeakerRecogniser",
    "SpeakerScores",
    "SplitUnit",
    "StreamFusion",
    "TrainingConfig",
    "Units",
    "Utterance",
    "VideoDegradation",
    "VisemeSet",
    "Word",
    "WordErrors",
    "WordModels",
    "combine_scores",
    "compare_systems",
    "compute_deltas",
    "compute_log_posteriors",
    "compute_mfcc",
    "compute_score_dispersion",
    "compute_trial_curve",
    "compute_visual_features",
    "compute_wer",
    "count_state_frames",
    "cross_validate",
    "enrol_speakers",
    "extract_features",
    "fit_projection",
    "fuse_scores",
    "interpolate_frames",
    "join_word_models",
    "scale_weights",
    "search_weights",
    "track_mouth",
    "train_recogniser",
    "train_word_models",
]

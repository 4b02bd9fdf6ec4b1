"""Times htkav's library against python_speech_features and hmmlearn, on one core.

Usage: OPENBLAS_NUM_THREADS=1 HTKAV_JOBS=1 python benchmarks/libraries.py WORK
WORK is the workspace directory of side_by_side.py. hmmlearn must be installed.
"""

import sys
import timeit
from pathlib import Path

import numpy as np
from hmmlearn.hmm import GMMHMM
from python_speech_features import mfcc

from htkav.acoustic.analysis import AcousticConfig
from htkav.acoustic.waveform import compute_static_features
from htkav.formats.kinds import Kind
from htkav.formats.labels import read_mlf
from htkav.formats.model_reader import read_models
from htkav.formats.models import Hmm
from htkav.formats.parameters import read_parameters
from htkav.hmm.training.isolated import reestimate_model
from htkav.hmm.training.update import UpdateConfig
from htkav.media.audio import read_audio
from htkav.utils.parallel import prepare_process

ITERATION_COUNT = 5


def convert_to_hmmlearn(hmm: Hmm) -> GMMHMM:
    """Return an hmmlearn model with the parameters of `hmm`, which has 4 Gaussians per state."""
    model = GMMHMM(
        len(hmm.states),
        4,
        n_iter=ITERATION_COUNT,
        tol=-np.inf,
        init_params="",
        implementation="log",
    )
    transitions = hmm.transitions.values[1:-1, 1:-1]
    mixtures = [state.streams[0] for state in hmm.states]
    model.startprob_ = np.eye(len(transitions))[0]
    model.transmat_ = transitions / transitions.sum(axis=1, keepdims=True)
    model.weights_ = np.array(
        [np.divide(mixture.weights, sum(mixture.weights)) for mixture in mixtures]
    )
    model.means_ = np.array(
        [[gaussian.mean.values for gaussian in mixture.components] for mixture in mixtures]
    )
    model.covars_ = np.array(
        [[gaussian.variance.values for gaussian in mixture.components] for mixture in mixtures]
    )
    return model


def main() -> None:
    """Print the table in docs/performance.md."""
    prepare_process()
    workspace = Path(sys.argv[1])
    config = AcousticConfig(100_000, 250_000, numchans=26)
    waveforms = [read_audio(path).samples[:, 0] for path in sorted(workspace.glob("wav/*"))[:300]]
    segments = [
        read_parameters(workspace / f"39/{Path(entry.pattern).stem}.htk").values[
            int(label.start / 1e5) : int(label.end / 1e5)
        ]
        for entry in read_mlf(workspace / "timed.mlf")
        for label in entry.alternatives[0]
        if label.name == "blue" and label.end - label.start > 1e6
    ]
    models = read_models(workspace / "blue")
    (hmm,) = models.get_hmms()
    hmmlearn_model = convert_to_hmmlearn(hmm)
    jobs = {
        "MFCCs of 300 sentences, against python_speech_features": (
            lambda: [mfcc(samples, 16_000) for samples in waveforms],
            lambda: [
                compute_static_features(samples, 625, Kind.parse("MFCC_E"), config)
                for samples in waveforms
            ],
        ),
        "Baum-Welch on one word, 9 states of 4 Gaussians, against hmmlearn": (
            lambda: hmmlearn_model.fit(np.vstack(segments), list(map(len, segments))),
            lambda: list(
                reestimate_model(
                    models,
                    segments,
                    UpdateConfig(),
                    viterbi=False,
                    iterations=ITERATION_COUNT,
                    tolerance=0,
                )
            ),
        ),
    }
    print("| Job | Theirs (s) | Ours (s) | Times as fast |\n|---|--:|--:|--:|")
    for name, (run_baseline, run_htkav) in jobs.items():
        baseline_seconds = timeit.timeit(run_baseline, number=1)
        htkav_seconds = timeit.timeit(run_htkav, number=1)
        speedup = baseline_seconds / htkav_seconds
        print(f"| {name} | {baseline_seconds:.2f} | {htkav_seconds:.3f} | {speedup:.1f} |")


if __name__ == "__main__":
    main()

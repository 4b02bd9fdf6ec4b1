"""Shared test helpers: command runners, file writers, random models and reference algorithms."""

import contextlib
import fcntl
import io
import itertools
import json
import os
import shlex
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from htkav.cli import main
from htkav.formats.kinds import Kind
from htkav.formats.labels import read_mlf
from htkav.formats.models import Array, Gaussian, Hmm, Mixture, ModelSet, State
from htkav.formats.parameters import Parameters, write_parameters
from htkav.tools import run_tool


class RunResult(NamedTuple):
    status: int
    out: str
    err: str


def run_htkav(*arguments, status=0):
    """Run `htkav` in this process, and check its exit status."""
    out = io.StringIO()
    err = io.StringIO()
    code = 0
    argv_patch = patch("sys.argv", ["htkav", *map(str, arguments)])
    with argv_patch, contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main()
        except SystemExit as exit_request:
            code = exit_request.code
    result = (
        RunResult(1, out.getvalue(), code)
        if isinstance(code, str)
        else RunResult(code, out.getvalue(), err.getvalue())
    )
    assert result.status == status, result
    return result


def create_shared_directory(tmp_path_factory, name, fill_directory):
    """Return the directory `name`, which only the first test worker that needs it fills."""
    root = tmp_path_factory.getbasetemp()
    directory = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / f"shared-{name}"
    with directory.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (marker := directory.with_suffix(".complete")).exists():
            directory.mkdir(exist_ok=True)
            fill_directory(directory)
            marker.touch()
    return directory


def run_tool_line(line, error=None):
    """Run a drop-in tool, and assert that it succeeds, or fails with the HTK error code `error`."""
    out = io.StringIO()
    err = io.StringIO()
    result = RunResult(run_tool(shlex.split(line), out, err), out.getvalue(), err.getvalue())
    assert result.status == (error or 0) % 256, result
    assert not error or f"ERROR [+{error}]" in result.err
    return result


def measure_wer(model, source, labels, *options):
    """Decode `source` to rec.mlf, and return the word error rate in per cent."""
    run_htkav("decode", model, source, "-o", "rec.mlf", *options)
    return json.loads(run_htkav("score", labels, "rec.mlf", "--json").out)["wer"]


def create_file(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_frames(name, values, kind="USER"):
    write_parameters(name, Parameters(np.asarray(values, np.float32), 100000, Kind.parse(kind)))


def create_mlf(name, entries, extension="lab"):
    """Write {ID: "words"} as an MLF."""
    bodies = (
        "\n".join([f'"*/{key}.{extension}"', *text.split(), ".\n"]) for key, text in entries.items()
    )
    return create_file(name, "#!MLF!#\n" + "".join(bodies))


def read_mlf_words(path):
    """Read an MLF as {pattern: names}."""
    return {
        entry.pattern: [label.name for label in entry.alternatives[0]] for entry in read_mlf(path)
    }


def create_random_hmm(random, states, widths, components=1, tee=False, ergodic=False):
    def create_mixture(width):
        gaussians = [
            Gaussian(Array(random.normal(size=width)), Array(random.uniform(0.5, 2, width)))
            for _ in range(components)
        ]
        return Mixture(random.dirichlet([5] * components).tolist(), gaussians)

    lowest_diagonal = -states if ergodic else 0
    matrix = np.triu(random.uniform(0.2, 1, (states + 2, states + 2)), lowest_diagonal)
    matrix[:, 0] = matrix[-1] = 0
    if not tee:
        matrix[0, -1] = 0
    matrix[:-1] /= matrix[:-1].sum(axis=1, keepdims=True)
    return Hmm(
        [State([create_mixture(width) for width in widths]) for _ in range(states)], Array(matrix)
    )


def create_random_models(random, sizes, widths=(2,), components=1, tees=(), ergodic=False):
    """Create a model set from `sizes`, {name: state count}, with every forward transition."""
    models = ModelSet(Kind("USER"), tuple(widths))
    for name, states in sizes.items():
        models.define_macro(
            "h", name, create_random_hmm(random, states, widths, components, name in tees, ergodic)
        )
    models.logical = {hmm.name: hmm for hmm in models.get_hmms()}
    return models


def compute_density(state, frame):
    """Return the textbook output density of `state` at `frame`, without stream weights."""
    density = 1.0
    offset = 0
    for mixture in state.streams:
        stream_values = frame[offset : offset + len(mixture.components[0].mean.values)]
        offset += len(stream_values)
        density *= sum(
            weight * _compute_gaussian_density(gaussian, stream_values)
            for weight, gaussian in zip(mixture.weights, mixture.components, strict=True)
        )
    return density


def _compute_gaussian_density(gaussian, values):
    variance = gaussian.variance.values
    exponent = -((values - gaussian.mean.values) ** 2) / (2 * variance)
    return np.prod(np.exp(exponent) / np.sqrt(2 * np.pi * variance))


def enumerate_paths(chain, frames):
    """Yield (probability, states) for every path through the concatenated HMMs `chain`."""
    # A node is (model index, state index), with emitting states numbered from 1.
    states = {
        (model_index, state_index): state
        for model_index, hmm in enumerate(chain)
        for state_index, state in enumerate(hmm.states, 1)
    }
    densities = {
        node: [compute_density(state, frame) for frame in frames] for node, state in states.items()
    }

    def compute_transition_probability(source, target):
        source_model, source_state = source
        target_model, target_state = target
        if source_model > target_model:
            return 0
        if source_model == target_model:
            return chain[source_model].transitions.values[source_state, target_state]
        exit_probability = entry_probability = 1
        if source_model >= 0:
            exit_probability = chain[source_model].transitions.values[source_state, -1]
        if target_model < len(chain):
            entry_probability = chain[target_model].transitions.values[0, target_state]
        skipped_models = chain[source_model + 1 : target_model]
        skip_probability = np.prod([hmm.transitions.values[0, -1] for hmm in skipped_models])
        return exit_probability * entry_probability * skip_probability

    start = (-1, 0)
    end = (len(chain), 0)
    transitions = {
        (source, target): compute_transition_probability(source, target)
        for source in [start, *states]
        for target in [*states, end]
    }
    for path in itertools.product(states, repeat=len(frames)):
        path_transitions = [transitions[pair] for pair in itertools.pairwise([start, *path, end])]
        if all(path_transitions):
            path_densities = [densities[node][index] for index, node in enumerate(path)]
            probability = np.prod(path_transitions) * np.prod(path_densities)
            yield probability, [states[node] for node in path]

from pathlib import Path

import numpy as np
import pytest

from htkav import Corpus, FeatureSet, HtkavError, Modality, Runtime, Utterance
from htkav.formats.parameters import Parameters
from htkav.studies.isolated import (
    ClassificationTask,
    Item,
    ModelTopology,
    Target,
    read_item_features,
)


def create_item(name="a", word="one", speaker="ann", start=0.0, end=1e9):
    return Item(Path(name).resolve(), word, speaker, "1", start, end)


def create_feature_set(**values_by_name):
    """Return one-dimensional audio features with a frame period of 10 ms."""
    utterances = [
        Utterance(
            name,
            {Modality.AUDIO: Path(name)},
            {Modality.AUDIO: Parameters(np.array(values, np.float32)[:, None], 100_000)},
        )
        for name, values in values_by_name.items()
    ]
    return FeatureSet.from_corpus(Corpus(utterances))


def test_mean_is_that_of_the_recording_for_segments_and_of_the_take_otherwise():
    feature_set = create_feature_set(a=[0, 2, 4, 6], b=[1, 1], c=[5, 5])
    items = [create_item("a", start=0.01, end=0.03), create_item("b"), create_item("c")]
    features = read_item_features(items, range(3), feature_set, Modality.AUDIO, subtract_mean=True)
    assert [frames[:, 0].tolist() for frames in features.values()] == [[-1, 1], [-2, -2], [2, 2]]


@pytest.mark.parametrize(
    ("name", "start", "modality", "message"),
    [
        ("a", 1, Modality.AUDIO, "has no frames from 1 s"),
        ("b", 0, Modality.AUDIO, "has no audio features of .*b"),
        ("a", 0, Modality.VISUAL, "a: has no visual features"),
    ],
)
def test_item_without_frames_is_an_error(name, start, modality, message):
    items = [create_item(name, start=start)]
    with pytest.raises(HtkavError, match=message):
        read_item_features(items, [0], create_feature_set(a=[0, 1]), modality)


@pytest.mark.parametrize("target", Target)
def test_class_without_training_items_is_scored(target):
    generator = np.random.default_rng(0)
    items = [create_item(word="1", speaker="ann")] * 5 + [create_item(word="2", speaker="bob")] * 5
    items.append(create_item(word="3", speaker="cy"))
    features = {
        index: generator.normal(4 * int(item.word), size=(20, 2)).astype(np.float32)
        for index, item in enumerate(items)
    }
    task = ClassificationTask(target, items, Runtime())
    model_sets = task.train_models(features, range(10), ModelTopology(2, 1))
    scores = task.compute_scores(model_sets, features, range(11))
    assert scores.shape == (11, 3)
    assert np.isfinite(scores).all()


def test_tie_counts_as_an_error():
    task = ClassificationTask(Target.WORD, [create_item(word=word) for word in "ab"], Runtime())
    assert task.compute_error_rate(np.array([[1.0, 0], [1, 1]]), [0, 1]) == 50

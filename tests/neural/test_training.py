"""Training the encoder, and running its ONNX model with OpenCV."""

from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the extra neural")

from htkav.neural import network as network_module  # noqa: E402
from htkav.neural.export import export_encoder, load_weights  # noqa: E402
from htkav.neural.inputs import MeanImage, resize_crops, sample_motion, stack_channels  # noqa: E402
from htkav.neural.model import LipEncoder  # noqa: E402
from htkav.neural.network import Network  # noqa: E402
from htkav.neural.training import train_network  # noqa: E402
from htkav.utils.parallel import use_job_count  # noqa: E402
from htkav.visual.augmentation import IDENTITY  # noqa: E402

UNTRAINED = Network(25, 1, 1, mirrors=False)


def train_with_checkpoint(examples, name, network=UNTRAINED, **settings):
    with use_job_count(1):  # Idle threads would spin against the other test workers.
        return train_network(examples, network, Path(name), lambda steps, *_: steps, **settings)


@pytest.mark.parametrize("frame_count", [1, 2, 7, 45])
def test_opencv_in_chunks_matches_pytorch_on_concatenated_sequences(monkeypatch, frame_count):
    monkeypatch.setattr(network_module, "_CHUNK_FRAMES", 16)
    torch.manual_seed(frame_count)
    encoder = LipEncoder()
    crops = np.random.default_rng(0).integers(0, 255, (frame_count, 20, 24), dtype=np.uint8)
    frames = resize_crops(crops)
    images = torch.from_numpy(
        stack_channels(*sample_motion(frames, MeanImage.compute(frames), 1, IDENTITY))
    )
    images = torch.cat([torch.randn_like(images), images, torch.randn_like(images)])
    sequence_indices = torch.arange(3).repeat_interleave(frame_count)
    encoder(images, sequence_indices)  # Updates the statistics of batch normalisation.
    expected = encoder.eval()(images, sequence_indices)[sequence_indices == 1].detach().numpy()
    network = UNTRAINED.replace_content(export_encoder(encoder))
    actual = network.compute_features(crops, np.arange(frame_count) / 25)
    np.testing.assert_allclose(actual, expected, atol=1e-3)

    load_weights(restored := LipEncoder(), network.content)
    assert export_encoder(restored) == network.content


def test_training_depends_only_on_the_seed_and_the_initial_network(examples):
    global_state = torch.get_rng_state()
    first = train_with_checkpoint(examples, "a.pt", epoch_count=1)
    torch.manual_seed(5)
    assert train_with_checkpoint(examples, "b.pt", epoch_count=1) == first
    assert train_with_checkpoint(examples, "c.pt", epoch_count=1, seed=1) != first
    assert train_with_checkpoint(examples, "d.pt", first, epoch_count=1) != first
    torch.set_rng_state(global_state)

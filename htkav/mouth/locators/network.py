"""Inference with the small convolutional networks that benchmarks/mouth/ trains."""

import math
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from htkav.formats.arrays import open_arrays
from htkav.formats.models import FloatArray
from htkav.formats.parameters import Features
from htkav.media.container import Image


class _Convolution(NamedTuple):
    """Weights of shape (size, size, input_count, output_count), their biases, and the stride."""

    weights: Features
    biases: Features
    stride: int

    def apply(self, inputs: Features) -> Features:
        """Convolve contiguous `inputs` of shape (height, width, input_count), without padding."""
        size, _, input_count, output_count = self.weights.shape
        height, width = ((side - size) // self.stride + 1 for side in inputs.shape[:2])
        row_bytes, pixel_bytes, value_bytes = inputs.strides
        windows: Features = np.ndarray(  # Many times faster to create than `sliding_window_view`.
            (height, width, size, size * input_count),
            inputs.dtype,
            inputs,
            strides=(self.stride * row_bytes, self.stride * pixel_bytes, row_bytes, value_bytes),
        )
        outputs = windows.reshape(height * width, -1) @ self.weights.reshape(-1, output_count)
        outputs += self.biases
        return outputs.reshape(height, width, output_count)


class FaceNetwork(NamedTuple):
    """A fully convolutional network that finds a face near the centre of each window.

    Attributes:
        layers: The convolutions, with a ReLU between each two.
        window_size: Width and height of a window, in pixels.
        eye_distance: Nominal eye distance of a face in a window, in pixels.
        mean_landmarks: Shape (3, 2), in eye distances from the centre of a window.
    """

    layers: list[_Convolution]
    window_size: int
    eye_distance: float
    mean_landmarks: FloatArray

    def predict_faces(self, image: Image) -> tuple[Features, FloatArray]:
        """Run the network on every window of a greyscale image.

        Args:
            image: At least `window_size` pixels high and wide.

        Returns:
            The logit of a face in each window, of shape (window_count,), and its landmarks in the
            pixels of `image`, of shape (window_count, 3, 2).
        """
        values = image[..., None].astype(np.float32)
        values = (values - values.mean()) / (values.std() + 1)
        for layer in self.layers[:-1]:
            values = np.maximum(layer.apply(values), 0)
        outputs = self.layers[-1].apply(values)
        stride = math.prod(layer.stride for layer in self.layers)
        positions = np.indices(outputs.shape[:2])[::-1].reshape(2, -1).T
        centres = stride * positions + (self.window_size - 1) / 2
        offsets = outputs[..., 1:].reshape(-1, 3, 2) + self.mean_landmarks
        return outputs[..., 0].ravel(), centres[:, None] + self.eye_distance * offsets


@cache
def load_network(name: str) -> FaceNetwork:
    """Load the shipped network "proposal" or "landmark"."""
    path = str(files("htkav.mouth") / f"{name}_network.npz")
    with open_arrays(path, "a face network") as arrays:
        layers = [
            _Convolution(arrays[f"weights{index}"].astype("f4"), arrays[f"biases{index}"], stride)
            for index, stride in enumerate(arrays["strides"].tolist())
        ]
        return FaceNetwork(
            layers,
            int(arrays["window_size"]),
            float(arrays["eye_distance"]),
            arrays["mean_landmarks"],
        )

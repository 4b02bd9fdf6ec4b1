"""Random training windows for the `landmark` locator's networks, rendered in batches by PyTorch.

Coordinates are in eye distances, with the origin midway between the eyes and the mouth. Points
have the shape (batch_size, height, width, 2), and images (batch_size, height, width).
"""

import math
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

TILE_SIZE = 192
TILE_EYE_DISTANCE = 32
FACE_LANDMARKS = [[-0.5, -0.525], [0.5, -0.525], [0.0, 0.525]]
EYE_Y = FACE_LANDMARKS[0][1]
MOUTH_Y = FACE_LANDMARKS[2][1]
NEGATIVE_MARGIN = 1.8  # A face is a negative beyond this multiple of a window's pose limits.


class Window(NamedTuple):
    """A network's input size and nominal eye distance in pixels, and the poses that it accepts.

    A verifier has more negatives: upside-down faces, and faces cut off closer to the mouth.
    """

    size: int
    eye_distance: float
    max_shift: float
    max_log_scale: float
    max_angle: float
    is_verifier: bool = False


class Batch(NamedTuple):
    """Images from 0 to 1, their (batch_size, 3, 2) landmarks, and masks of the two classes."""

    images: Tensor
    landmarks: Tensor
    is_positive: Tensor
    is_negative: Tensor


def compute_bump(points: Tensor, x: float, y: float, width: float, height: float) -> Tensor:
    """Return a Gaussian of peak 1 at (x, y)."""
    squares = ((points[..., 0] - x) / width) ** 2 + ((points[..., 1] - y) / height) ** 2
    return torch.exp(-squares.clamp(max=15))


def compute_soft_mask(margin: Tensor, softness: Tensor | float = 0.015) -> Tensor:
    """Return 1 where `margin` is positive and 0 where it is negative, with a smooth edge."""
    return torch.sigmoid((margin / softness).clamp(-15, 15))


def project_points(points: Tensor, direction: Tensor) -> Tensor:
    """Return the dot product of each point with its window's `direction`."""
    return points[..., 0] * direction[..., 0] + points[..., 1] * direction[..., 1]


def rotate_points(points: Tensor, angle: Tensor) -> Tensor:
    """Rotate `points` clockwise by `angle` radians."""
    x, y = points.unbind(-1)
    return torch.stack([angle.cos() * x - angle.sin() * y, angle.sin() * x + angle.cos() * y], -1)


class WindowSampler:
    """Renders batches from the tiles that prepare_tiles.py wrote to `tile_path`."""

    def __init__(self, tile_path: Path, window: Window, batch_size: int) -> None:
        arrays = np.load(tile_path)
        files = np.split(arrays["jpeg"], arrays["sizes"].cumsum()[:-1])
        tiles = torch.tensor(np.array([cv2.imdecode(file, cv2.IMREAD_COLOR) for file in files]))
        self.window = window
        self.batch_size = batch_size
        self.tile_count = len(tiles)
        _, speakers, counts = np.unique(arrays["speakers"], return_inverse=True, return_counts=True)
        self.face_count = len(speakers)
        weights = 1 / counts[speakers] / len(counts)  # Every speaker is equally likely.
        self.cumulative_weights = torch.tensor(weights.cumsum()[:-1]).float()
        # One image holds all tiles, so that one call samples a batch.
        self.side = math.ceil(math.sqrt(len(tiles)))
        tiles = functional.pad(tiles, (0, 0, 0, 0, 0, 0, 0, self.side**2 - len(tiles)))
        tiles = tiles.view(self.side, self.side, TILE_SIZE, TILE_SIZE, 3).permute(4, 0, 2, 1, 3)
        atlas = tiles.reshape(1, 3, self.side * TILE_SIZE, -1) / 255
        factor = int(TILE_EYE_DISTANCE / window.eye_distance)
        self.atlas = functional.avg_pool2d(atlas, factor)
        axis = (torch.arange(window.size) - (window.size - 1) / 2) / window.eye_distance
        self.grid = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1)[None]
        self.landmarks = torch.tensor(FACE_LANDMARKS)[None, None]
        self.dct_basis = torch.tensor(cv2.dct(np.eye(8, dtype="f4"), flags=cv2.DCT_ROWS)).T

    def draw_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        """Return a random value of `shape` for each window."""
        return torch.empty(self.batch_size, 1, 1, *shape).uniform_(low, high)

    def draw_normal(self, deviation: float, *shape: int) -> Tensor:
        """Return a normal value of `shape` for each window."""
        return torch.empty(self.batch_size, 1, 1, *shape).normal_(0, deviation)

    def draw_mask(self, probability: float) -> Tensor:
        """Return true with `probability` for each window."""
        return self.draw_uniform(0, 1) < probability

    def draw_wave(self, points: Tensor, frequency: float) -> Tensor:
        """Return a plane wave with a random direction and phase."""
        phases = project_points(points, self.draw_normal(frequency, 2))
        return torch.sin(phases + self.draw_uniform(0, 2 * math.pi))

    def sample_tiles(self, indexes: Tensor, points: Tensor) -> Tensor:
        """Return tiles at `points`, converted to grey with random channel weights."""
        origins = torch.stack([indexes % self.side, indexes // self.side], -1)[:, None, None]
        offsets = (points * TILE_EYE_DISTANCE / TILE_SIZE).clamp(-0.49, 0.49) + 0.5
        grid = ((origins + offsets) * (2 / self.side) - 1).flatten(0, 1)[None]
        colours = functional.grid_sample(self.atlas, grid, align_corners=False)
        weights = self.draw_normal(1, 3).softmax(-1).movedim(-1, 0)
        return (colours.view(3, *points.shape[:3]) * weights).sum(0)

    def sample_backgrounds(self, points: Tensor) -> Tensor:
        """Return random regions of background tiles."""
        indexes = torch.randint(self.face_count, self.tile_count, (self.batch_size,))
        points = rotate_points(points, self.draw_normal(1) * self.draw_mask(0.5))
        scale = self.draw_uniform(0.5, 1.3, 1)
        return self.sample_tiles(indexes, points * scale + self.draw_normal(0.6, 2))

    def sample_faces(self, points: Tensor) -> Tensor:
        """Return randomly mirrored faces, half of which are blends of two people."""
        faces = []
        for _ in range(2):
            indexes = torch.searchsorted(self.cumulative_weights, torch.rand(self.batch_size))
            x = torch.where(self.draw_mask(0.5), points[..., 0], -points[..., 0])
            faces.append(self.sample_tiles(indexes, torch.stack([x, points[..., 1]], -1)))
        weight = torch.sigmoid(4 * self.draw_wave(points, 1.5)) * self.draw_mask(0.5)
        return torch.lerp(*faces, weight)

    def deform_points(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Vary the face's proportions, yaw and pitch. Return tile points, and the landmarks."""
        aspect = self.draw_normal(0.1).exp() * 0.96
        shear = self.draw_normal(0.05)
        turn = self.draw_normal(0.09, 2)
        frequencies = self.draw_normal(1.6, 2, 4)[:, 0, 0]
        phases = self.draw_uniform(0, 2 * math.pi, 4)[:, 0]
        amplitudes = self.draw_normal(0.025, 4, 2)[:, 0, 0]

        def map_to_tile(points: Tensor) -> Tensor:
            x, y = points.unbind(-1)
            depth = compute_bump(points, 0, 0, 1, 1.6) + compute_bump(points, 0, 0.05, 0.35, 0.45)
            waves = torch.sin(points.flatten(1, 2) @ frequencies + phases) @ amplitudes
            offsets = turn * depth[..., None] + waves.view_as(points)
            return torch.stack([x + shear * y, y * aspect], -1) + offsets

        landmarks = self.landmarks.expand(self.batch_size, -1, -1, -1)
        for _ in range(6):  # Invert the mapping by fixed-point iteration.
            landmarks = landmarks + self.landmarks - map_to_tile(landmarks)
        return map_to_tile(points), landmarks

    def cut_frame(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Replicate pixels beyond random frame edges. Also return whether a landmark is cut off."""
        is_partial = self.draw_mask(0.07 if self.window.is_verifier else 0.06)
        has_no_eyes = is_partial & self.draw_mask(0.6)
        top = EYE_Y - 0.1 - self.draw_uniform(0, 1) ** 2 - 9 * self.draw_mask(0.65)
        top = torch.where(has_no_eyes, EYE_Y + self.draw_uniform(0.3, 0.8), top)
        bottom = MOUTH_Y + self.draw_uniform(0.25, 1.2) + 9 * self.draw_mask(0.8)
        above_mouth = self.draw_uniform(-0.3, 0.3 if self.window.is_verifier else 0.25)
        bottom = torch.where(is_partial & ~has_no_eyes, above_mouth, bottom)
        left, right = (self.draw_uniform(0.75, 1.6) + 9 * self.draw_mask(0.8) for _ in range(2))
        angle = self.draw_normal(0.06)
        x, y = rotate_points(points, angle).unbind(-1)
        points = torch.stack([x.clamp(-left, right), y.clamp(top, bottom)], -1)
        return rotate_points(points, -angle), is_partial

    def vary_appearance(self, images: Tensor, points: Tensor) -> Tensor:
        """Vary the skin tone and the background, and add beards and glasses."""
        x, y = points.unbind(-1)
        darkness = self.draw_uniform(0, 1) * self.draw_mask(0.4)
        images = (images.clamp(min=1e-3).log() * (1 + darkness)).exp() * (1 - 0.6 * darkness)
        lips = compute_bump(points, 0, MOUTH_Y, 0.42, 0.17)
        images = images * (1 + self.draw_normal(0.2) * lips)
        beard = compute_soft_mask(y + 0.3 * x**2 - self.draw_uniform(0.15, 0.35), 0.04)
        beard = beard * compute_soft_mask(self.draw_uniform(0.3, 2.5) - y, 0.04)
        beard = beard * compute_soft_mask(self.draw_uniform(0.4, 1.3) - x.abs(), 0.06)
        beard = beard * compute_soft_mask(0.45 - lips, 0.08) * self.draw_mask(0.15)
        hair = self.draw_uniform(0, 0.9) ** 2 * (1 + 0.2 * (3 * torch.rand_like(images) - 1.5))
        images = torch.lerp(images, hair, beard * self.draw_uniform(0.4, 0.95))
        lens_x = (x.abs() - 0.52) / self.draw_uniform(0.35, 0.46)
        lens_y = (y - EYE_Y - self.draw_uniform(-0.03, 0.12)) / self.draw_uniform(0.2, 0.36)
        lens = (lens_x**2 * lens_x**2 + lens_y**2 * lens_y**2).sqrt().sqrt()
        has_glasses = self.draw_mask(0.15)
        tint = compute_soft_mask(1 - lens, 0.04) * self.draw_uniform(0, 1) ** 3
        rim = compute_soft_mask(self.draw_uniform(0.02, 0.14) - (lens - 1).abs(), 0.04)
        colour = self.draw_uniform(0, 0.9) ** 3
        images = torch.lerp(images, colour, torch.maximum(tint, rim) * has_glasses)
        radius = torch.hypot(x / self.draw_uniform(0.95, 1.4), y / self.draw_uniform(1.15, 1.8))
        outside = compute_soft_mask(radius - 1, 0.025) * self.draw_mask(0.6)
        return torch.lerp(images, self.sample_backgrounds(points), outside)

    def add_occlusions(self, images: Tensor, points: Tensor) -> Tensor:
        """Cover some foreheads, and some random rectangles."""
        x, y = points.unbind(-1)
        edge = EYE_Y - self.draw_uniform(0.08, 0.6) + self.draw_normal(0.06) * x
        edge = edge + self.draw_uniform(0, 0.25) * x**2 * self.draw_mask(0.5)
        forehead = compute_soft_mask(edge - y) * self.draw_mask(0.3)
        offsets = rotate_points(points - self.draw_uniform(-1.2, 1.2, 2), self.draw_normal(1))
        margins = torch.minimum(*(self.draw_uniform(0.04, 0.45, 2) - offsets.abs()).unbind(-1))
        rectangle = compute_soft_mask(margins) * self.draw_mask(0.25)
        colour = self.draw_uniform(-0.2, 1.1).clamp(0, 1)
        cover = torch.where(self.draw_mask(0.5), colour, self.sample_backgrounds(points))
        return torch.lerp(images, cover, torch.maximum(forehead, rectangle))

    def degrade_images(self, images: Tensor, points: Tensor) -> Tensor:
        """Apply uneven lighting, exposure changes, blur, sensor noise and block compression."""
        shadow = compute_soft_mask(self.draw_wave(points, 1.5), self.draw_uniform(0.03, 0.5))
        log_gain = self.draw_normal(0.5) * shadow * self.draw_mask(0.5)
        log_gain = log_gain + self.draw_normal(0.3) * self.draw_wave(points, 1)
        images = images * (log_gain + self.draw_normal(0.25)).exp()
        is_face = compute_bump(points, 0, 0, 1, 1) > 0.5
        highlight = (images * is_face).amax((1, 2), keepdim=True)
        images = (images / (highlight / 1.2).clamp(min=1)).clamp(1e-4, 1)  # Limit overexposure.
        images = (images.log() * self.draw_normal(0.3).exp()).exp()
        sigma = 0.2 + self.draw_uniform(0, 1) ** 3 * self.window.eye_distance / 12
        offsets = torch.arange(-4, 5)
        for shape in ((-1, 1, 9, 1), (-1, 1, 1, 9)):
            kernel = (-0.5 * (offsets / (sigma * self.draw_normal(0.2).exp())) ** 2).softmax(-1)
            images = functional.conv2d(
                functional.pad(
                    images[None], (shape[3] // 2,) * 2 + (shape[2] // 2,) * 2, "reflect"
                ),
                kernel.view(shape),
                groups=self.batch_size,
            )[0]
        contrast = images.std((1, 2), keepdim=True)
        images = images + torch.randn_like(images) * contrast * 0.3 * self.draw_uniform(0, 1) ** 4
        size = self.window.size
        padded = functional.pad(images[None], (0, -size % 8, 0, -size % 8), "replicate")[0]
        blocks = padded.unflatten(2, (-1, 8)).unflatten(1, (-1, 8)).transpose(2, 3)
        step = (1e-4 + contrast * self.draw_uniform(0, 1) ** 4)[..., None, None]
        coefficients = (self.dct_basis @ blocks @ self.dct_basis.T / step).round() * step
        blocks = self.dct_basis.T @ coefficients @ self.dct_basis
        return blocks.transpose(2, 3).reshape(padded.shape)[:, :size, :size].clamp(0, 1)

    def render_batch(self) -> Batch:
        """Return faces within the window's pose limits, faces beyond them, and backgrounds."""
        window = self.window
        is_displaced = self.draw_mask(0.25)
        spread = self.draw_uniform(0.1, 1.5).clamp(max=1).masked_fill(is_displaced, 4)
        pose = self.draw_uniform(-1, 1, 4) * spread[..., None]
        pose = torch.where(is_displaced[..., None] & (torch.rand_like(pose) < 0.4), pose / 4, pose)
        shift = pose[..., :2] * window.max_shift
        scale = (pose[..., 2:3] * window.max_log_scale).exp()
        is_inverted = self.draw_mask(0.04) if window.is_verifier else torch.tensor(False)
        angle = pose[..., 3] * window.max_angle + math.pi * is_inverted.float()
        points, is_partial = self.cut_frame(rotate_points(self.grid, angle) * scale + shift)
        tile_points, landmarks = self.deform_points(points)
        images = self.vary_appearance(self.sample_faces(tile_points), tile_points)
        is_background = self.draw_mask(0.2)
        images = torch.where(is_background, self.sample_backgrounds(points), images)
        images = self.degrade_images(self.add_occlusions(images, tile_points), points)
        distance = pose.abs().amax(-1)
        is_negative = is_background | is_partial | is_inverted | (distance > NEGATIVE_MARGIN)
        is_positive = ~is_negative & (distance <= 1)
        landmarks = rotate_points((landmarks - shift) / scale, -angle)[:, 0]
        return Batch(images, landmarks, is_positive.flatten(), is_negative.flatten())

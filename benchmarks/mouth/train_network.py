"""Trains one of the two networks of the `landmark` locator.

Usage: python benchmarks/mouth/train_network.py NETWORK TILES.npz OUTPUT.npz STEP_COUNT BATCH_SIZE

NETWORK is `proposal` or `landmark`. The script needs PyTorch and OpenCV, but not htkav.
"""

import copy
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from augmentation import FACE_LANDMARKS, Batch, Window, WindowSampler
from torch import Tensor, nn
from torch.nn import functional

WINDOWS = {
    "proposal": Window(39, 11, max_shift=0.45, max_log_scale=0.28, max_angle=0.75),
    "landmark": Window(
        47, 18, max_shift=0.35, max_log_scale=0.28, max_angle=0.45, is_verifier=True
    ),
}
# The channel count and the stride of each 3 x 3 convolution. They reduce a window to one pixel.
LAYERS = {
    "proposal": [(16, 2), (32, 2), (32, 1), (64, 2), (96, 1)],
    "landmark": [(16, 2), (32, 2), (48, 1), (64, 1), (96, 2), (160, 1)],
}
ECHO_COUNT = 4
POOL_SIZE = 2048
CHECKPOINT_INTERVAL = 500  # In steps.
LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.05
LANDMARK_LOSS_WEIGHT = 10
HARD_NEGATIVE_FRACTION = 0.05  # Of a batch.


def echo_batches(sampler: WindowSampler) -> Iterator[Batch]:
    """Yield each rendered window `ECHO_COUNT` times on average, since rendering is slow."""
    pool = sampler.render_batch()
    while True:
        pairs = zip(pool, sampler.render_batch(), strict=True)
        pool = Batch(*(torch.cat(pair)[-POOL_SIZE:] for pair in pairs))
        for index in range(ECHO_COUNT):
            indexes = torch.randint(len(pool.images), (sampler.batch_size,))
            batch = Batch(*(values[indexes] for values in pool))
            if index % 2:
                landmarks = batch.landmarks[:, [1, 0, 2]] * torch.tensor([-1, 1])
                batch = batch._replace(images=batch.images.flip(2), landmarks=landmarks)
            yield batch


def create_network(layers: list[tuple[int, int]]) -> nn.Sequential:
    """Return a network whose outputs are a face logit and the offsets of three landmarks."""
    modules = []
    input_count = 1
    for channel_count, stride in layers:
        convolution = nn.Conv2d(input_count, channel_count, 3, stride, bias=False)
        modules.append(nn.Sequential(convolution, nn.BatchNorm2d(channel_count), nn.ReLU()))
        input_count = channel_count
    return nn.Sequential(*modules, nn.Conv2d(input_count, 7, 1))


def normalise_images(images: Tensor, *, is_region: bool) -> Tensor:
    """Standardise each image. A region of a standardised frame has a random gain and offset."""
    deviation, mean = torch.std_mean(images, (1, 2), keepdim=True)
    images = (images - mean) / (deviation + 1 / 255)
    if is_region:
        gain = torch.empty_like(mean).uniform_(-1.5, 0.8).exp()
        images = images * gain + 0.7 * torch.randn_like(mean)
    return images[:, None]


def compute_losses(outputs: Tensor, batch: Batch, mean_landmarks: Tensor) -> Tensor:
    """Return the classification loss, and the mean landmark error in eye distances."""
    logits = outputs[:, 0]
    positive_count = batch.is_positive.sum()
    positive_loss = (functional.softplus(-logits) * batch.is_positive).sum() / positive_count
    negative_losses = functional.softplus(logits) * batch.is_negative
    hard_negative_loss = negative_losses.topk(
        round(HARD_NEGATIVE_FRACTION * len(logits))
    ).values.mean()
    errors = (outputs[:, 1:].view(-1, 3, 2) + mean_landmarks - batch.landmarks).norm(dim=-1)
    landmark_loss = (errors.mean(-1) * batch.is_positive).sum() / positive_count
    return torch.stack([positive_loss + 0.5 * hard_negative_loss, landmark_loss])


def write_network(path: Path, network: nn.Sequential, window: Window) -> None:
    """Write half-precision weights, with batch normalisation folded into the convolutions."""
    *blocks, head = copy.deepcopy(network).eval()
    layers = [*(nn.utils.fuse_conv_bn_eval(block[0], block[1]) for block in blocks), head]
    arrays = {}
    for index, layer in enumerate(layers):
        arrays[f"weights{index}"] = layer.weight.permute(2, 3, 1, 0).half().numpy(force=True)
        arrays[f"biases{index}"] = layer.bias.numpy(force=True)
    np.savez(
        path,
        strides=[layer.stride[0] for layer in layers],
        window_size=window.size,
        eye_distance=window.eye_distance,
        mean_landmarks=FACE_LANDMARKS,
        **arrays,
    )


def main() -> None:
    name, tile_path, output_path = sys.argv[1:4]
    step_count, batch_size = map(int, sys.argv[4:])
    torch.set_flush_denormal(True)  # The soft masks underflow, which slows a CPU down.
    torch.manual_seed(0)
    sampler = WindowSampler(Path(tile_path), WINDOWS[name], batch_size)
    network = create_network(LAYERS[name]).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, total_steps=step_count, pct_start=0.1
    )

    start_time = time.monotonic()
    for step, batch in enumerate(islice(echo_batches(sampler), step_count), 1):
        outputs = network(normalise_images(batch.images, is_region=name == "proposal")).flatten(1)
        losses = compute_losses(outputs, batch, sampler.landmarks[0])
        optimiser.zero_grad()
        (losses[0] + LANDMARK_LOSS_WEIGHT * losses[1]).backward()
        optimiser.step()
        schedule.step()
        if step % CHECKPOINT_INTERVAL == 0 or step == step_count:
            seconds = time.monotonic() - start_time
            print(f"{name} step {step}, {seconds:.0f} s: losses {losses.tolist()}", flush=True)
            write_network(Path(output_path), network, WINDOWS[name])


if __name__ == "__main__":
    main()

"""Times the visual front ends on one core.

Usage: OPENBLAS_NUM_THREADS=1 HTKAV_JOBS=1 python benchmarks/video.py GRID [YUNET_WEIGHTS]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path

import av
import cv2

import htkav
from htkav.formats.script import read_script
from htkav.media.container import read_video, write_video
from htkav.mouth.locators.registry import DETECTOR_NAMES

KINDS = "dct dct:2/4 dwt:2/4 energy resized pixels diff flow blocks4 blocks8 blocks16 shape green"
CLIP_SECONDS = 3


def measure_cpu_milliseconds(
    process_clips: Callable[[list[Path]], object], clips: list[Path]
) -> float:
    """Return the CPU time of `process_clips(clips)`, in milliseconds per clip."""
    start_time = time.process_time()
    process_clips(clips)
    return 1000 * (time.process_time() - start_time) / len(clips)


def extract_features(
    clips: list[Path], *, audio: str | None = None, visual: str | None = None
) -> None:
    """Run the equivalent of `htkav features`."""
    corpus = htkav.Corpus.from_paths(*clips)
    config = htkav.FeatureConfig(audio=audio, visual=visual)
    with tempfile.TemporaryDirectory() as output_directory:
        htkav.extract_features(corpus, config, output_directory=output_directory)


def track_clips(clips: list[Path], *, locator: str) -> None:
    """Track the mouth in each clip."""
    for clip in clips:
        htkav.track_mouth(clip, locator=locator)


def decode_video(clips: list[Path]) -> None:
    """Decode the frames and discard them."""
    for clip in clips:
        with av.open(clip) as container:
            container.streams.video[0].codec_context.thread_count = 1
            sum(1 for _ in container.decode(video=0))


def run_per_frame_baseline(clips: list[Path]) -> None:
    """Detect the face in every frame, and compute the DCT of its lower half."""
    cascade = cv2.CascadeClassifier(str(files("cv2") / "data/haarcascade_frontalface_default.xml"))
    for _, image in (frame for clip in clips for frame in read_video(clip)):
        for x, y, width, height in cascade.detectMultiScale(image, 1.3, 5)[:1]:
            lower_face = image[y + height // 2 : y + height, x : x + width]
            cv2.dct(cv2.resize(lower_face, (64, 48)).astype("f4"))


def write_full_hd_copy(clip: Path, output_path: Path) -> None:
    """Upscale and pad `clip` to 1920 x 1080."""
    resized = (cv2.resize(frame.image, (1350, 1080)) for frame in read_video(clip, colour=True))
    padded = (cv2.copyMakeBorder(image, 0, 0, 285, 285, cv2.BORDER_REPLICATE) for image in resized)
    write_video(output_path, padded, 25)


def main() -> None:
    """Print the tables in docs/performance.md."""
    cv2.setNumThreads(1)
    grid_directory = Path(sys.argv[1])
    clips = [grid_directory / name for name in read_script(grid_directory / "test.scp")[:20]]
    extract_features(clips[:1])  # Warm-up.
    print("| A GRID clip | ms |\n|---|--:|")
    for name, job in {
        "video decoding": decode_video,
        "features": extract_features,
        "per-frame detection baseline": run_per_frame_baseline,
    }.items():
        print(f"| {name} | {measure_cpu_milliseconds(job, clips):.0f} |")
    jobs = {
        f"`--visual {kind}`": partial(extract_features, visual=kind, audio="none")
        for kind in KINDS.split()
    }
    for name in (*DETECTOR_NAMES, "fixed"):
        locator = f"yunet:{sys.argv[2]}" if name == "yunet" and sys.argv[2:] else name
        jobs[f"`--mouth {name}`"] = partial(track_clips, locator=locator)
    with tempfile.TemporaryDirectory() as directory:
        full_hd_clip = Path(directory, "full_hd.mp4")
        write_full_hd_copy(clips[0], full_hd_clip)
        print("\n| Times real time | 360 x 288 | 1920 x 1080 |\n|---|--:|--:|")
        for name, job in jobs.items():
            speed = 1000 * CLIP_SECONDS / measure_cpu_milliseconds(job, clips[:4])
            full_hd_speed = 1000 * CLIP_SECONDS / measure_cpu_milliseconds(job, [full_hd_clip])
            print(f"| {name} | {speed:.1f} | {full_hd_speed:.1f} |")


if __name__ == "__main__":
    main()

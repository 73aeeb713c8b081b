"""What the shipped model practises on: crops of photos, varied to stand for what else people encode."""

import string
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from patchcodec.encoder.search.tuning import TUNES, Tune
from patchcodec.training.rounds import Exercise

CROP = 288
GREY_SHARE = 0.2
NOISY_SHARE = 0.12
LETTERED_SHARE = 0.03


def _lettered(crop: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Lines of text, half the time on a plain page."""
    image = Image.fromarray(crop if random.random() < 0.5 else np.full_like(crop, random.integers(256)))
    font = ImageFont.load_default(int(random.integers(10, 32)))
    lines = [
        "".join(line)
        for line in random.choice(
            list(string.ascii_lowercase * 3 + string.printable[:62] + " " * 24), (14, 60)
        )
    ]
    ink = tuple(random.integers(256, size=3).tolist())
    ImageDraw.Draw(image).text((0, int(random.integers(CROP // 2))), "\n".join(lines), ink, font, spacing=8)
    return np.asarray(image)


def _noisy(crop: np.ndarray, random: np.random.Generator) -> np.ndarray:
    noise = random.standard_normal((CROP, CROP, random.choice([1, crop.shape[2]])), np.float32)
    return np.clip(np.rint(crop + noise * 2 ** random.uniform(0, 2.5)), 0, 255).astype(np.uint8)


def _tune(random: np.random.Generator) -> Tune:
    """Around those that the encoder offers, so that they can be changed without training again."""
    if random.random() < 0.5:
        return TUNES["psnr"]
    tilt = int(random.integers(6, 30))
    second, third = random.uniform(-0.5, 0.6, 2)
    return TUNES["visual"]._replace(
        tilt=tilt,
        first_step=-0.3 - tilt / 30,
        chroma_steps=(second, third),
        masking=random.uniform(0.03, 0.3),
        coarse_masking=random.uniform(0, 0.15),
    )


def draw_exercises(photos: Sequence[np.ndarray], count: int, random: np.random.Generator) -> list[Exercise]:
    weights = np.array([min(photo.shape[:2]) for photo in photos], float)
    exercises = []
    for index in random.choice(len(photos), count, p=weights / weights.sum()):
        y, x = (random.integers(length - CROP + 1) for length in photos[index].shape[:2])
        crop = np.rot90(photos[index][y : y + CROP, x : x + CROP], int(random.integers(4)))[
            :, :: random.choice([1, -1])
        ]
        if random.random() < LETTERED_SHARE:
            crop = _lettered(crop, random)
        if random.random() < GREY_SHARE:
            crop = crop[..., random.integers(3), None]
        if random.random() < NOISY_SHARE:
            crop = _noisy(crop, random)
        exercises.append(Exercise.of(crop, random.triangular(-8, 42, 108), _tune(random)))
    return exercises

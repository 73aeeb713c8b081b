"""The denoiser on simulated cameras, pictures that are noisy in part, clean photos and faint spots."""

import numpy as np
from denoise_efforts import SIDE, held_out
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data
from suites import data_folder, publish

from patchcodec import denoise
from patchcodec.reports.common.metrics import psnr
from patchcodec.training.denoiser.examples import simulate

SAMPLES = ("astronaut", "coffee", "chelsea", "rocket", "camera", "grass", "gravel", "brick", "coins", "moon")
SAMPLES += ("hubble_deep_field", "immunohistochemistry", "text")
KINDS = {"camera": "Camera JPEG", "developed": "Developed RAW", "grain": "Film grain"}
KINDS |= {"patterned": "Streaks, stripes, blotches", "photons": "Photon counts"}
PICTURES_A_KIND = 30


def as_bytes(pixels):
    return np.rint(pixels).clip(0, 255).astype(np.uint8)


def simulated(photos):
    random, rows = np.random.default_rng(1), []
    for kind, label in KINDS.items():
        gains = []
        for _ in range(PICTURES_A_KIND):
            noisy, clean, _ = simulate(random, photos, 3, kind, 256)
            noisy = noisy if kind in ("patterned", "photons") else as_bytes(noisy)
            gains.append(psnr(clean, denoise(noisy, repair=True)) - psnr(clean, noisy))
        rows.append([label, len(gains), f"{np.median(gains):.1f}", f"{min(gains):.1f}"])
    publish("denoise_simulated", ["Simulated noise", "Pictures", "Median gain (dB)", "Least gain (dB)"], rows)


def patchy(photos):
    random, rows, half = np.random.default_rng(1), [], SIDE // 2 + 5
    for label, channels in (("Colour", np.s_[:]), ("Grey", 1)):
        gains = []
        for photo in photos:
            clean = photo[:SIDE, :SIDE, channels]
            noisy = as_bytes(clean + random.normal(0, 12, clean.shape))
            tops = noisy, as_bytes(gaussian_filter(clean.astype(float), 8, axes=(0, 1))), clean
            results = [denoise(np.concatenate([top[:half], noisy[half:]]))[half:] for top in tops]
            gains.append([psnr(clean[half:], each) - psnr(clean[half:], noisy[half:]) for each in results])
        rows.append([label, *(f"{each.mean():.1f} ({each.min():.1f})" for each in np.transpose(gains))])
    publish(
        "denoise_patchy",
        ["Gain (dB), mean and least", "Top noisy too", "Top blurred", "Top sharp and clean"],
        rows,
    )


def clean_photos(folder):
    sets = {
        label: {path.name: np.asarray(Image.open(path)) for path in sorted((folder / name).glob("*.png"))}
        for name, label in (("kodak", "Kodak"), ("set12", "Set12"), ("large", "CLIC photos of 3 MP"))
    }
    sets["scikit-image samples"], rows = {name: getattr(data, name)() for name in SAMPLES}, []
    for label, photos in sets.items():
        scores = {name: psnr(photo, denoise(photo)) for name, photo in photos.items()}
        low = ", ".join(name for name, score in scores.items() if score < 40)
        rows.append([label, len(scores), f"{min(scores.values()):.1f}", low or "none"])
    publish("denoise_clean", ["Denoised against itself", "Pictures", "Lowest (dB)", "Under 40 dB"], rows)


def faint_spots(background=30, width=1.5, spacing=32):
    offsets = np.arange(512) % spacing - spacing // 2
    squared = offsets[:, None] ** 2 + offsets**2
    aperture, rows = squared <= (3 * width) ** 2, []
    for peak in (5, 10, 30, 100):
        spots = peak * np.exp(-squared / (2 * width**2))
        result = denoise(np.random.default_rng(1).poisson(spots + background).astype(np.uint16))
        flux = result[aperture].mean() - result[squared > (6 * width) ** 2].mean()
        rows.append([peak, f"{flux / spots[aperture].mean():.0%}"])
    publish("denoise_spots", [f"Peak, in photons over a background of {background}", "Flux kept"], rows)


if __name__ == "__main__":
    photos = list(held_out(data_folder()).values())
    faint_spots()
    patchy(photos)
    clean_photos(data_folder())
    simulated(photos)

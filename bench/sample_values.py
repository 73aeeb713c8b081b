"""Three small tables of the first pass, on how near decoded samples stay to the truth."""

import imagecodecs
import numpy as np
import tifffile
from suites import as_sensor, images, publish, real_pairs

import patchcodec
from patchcodec.reports.codecs.bdrate import bd_rate
from patchcodec.reports.common.metrics import psnr
from patchcodec.reports.common.samples import read_pixels

ERROR_BOUNDS = (0, 2, 8)
QUALITIES = (15, 35, 55, 75, 90)
MEDIAN_STEP = 0.954  # between two samples of white noise, in sigmas


def frames(data):
    """Real 16-bit measurements."""
    return {
        "Microscope frame": read_pixels(*images(data / "files/sixteen-bit", 1).values()),
        "Microscope frame with streaks": read_pixels(data / "microscope-noise/streaked.tif"),
        "Time-lapse frame": tifffile.imread(next((data / "stacks").glob("*.ome.tif")), key=0),
    }


def max_error(name, data):
    def bits(pictures, bound, encode, decode):
        files = [encode(pixels) for pixels in pictures]
        for pixels, file in zip(pictures, files, strict=True):
            if np.abs(decode(file).astype(int) - pixels).max() > bound:
                raise RuntimeError(f"{decode.__module__} broke the bound of {bound}")
        return 8 * sum(map(len, files)) / sum(pixels.shape[0] * pixels.shape[1] for pixels in pictures)

    def row(label, pictures, bound):
        ours = bits(
            pictures, bound, lambda p: patchcodec.encode(p, max_error=bound, threads=1), patchcodec.decode
        )
        theirs = bits(
            pictures, bound, lambda p: imagecodecs.jpegls_encode(p, bound), imagecodecs.jpegls_decode
        )
        return [label * (not bound), bound, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs - 1:+.0%}"]

    photos = [read_pixels(path) for path in images(data / "kodak", 6).values()]
    sets = {
        f"8 bits: {len(photos)} Kodak photos": photos,
        "16 bits: two of them as from a 12-bit sensor": [as_sensor(photo) for photo in photos[:2]],
        "16 bits: the three frames below": list(frames(data).values()),
    }
    head = ["Images", "`--max-error`", "Ours, bits per pixel", "JPEG-LS", "Bytes"]
    publish(name, head, [row(label, sets[label], bound) for label in sets for bound in ERROR_BOUNDS])


def measurements(name, data):
    """Coding a measurement to its noise, beside the quality that suits a photo."""
    rows = []
    for label, frame in frames(data).items():
        sigma = np.median(np.abs(np.diff(frame.astype(float), axis=0))) / MEDIAN_STEP
        rows.append([label, f"{sigma:.1f}"])
        for file in (patchcodec.encode(frame, noise_error=0.5), patchcodec.encode(frame, 70)):
            errors = np.abs(patchcodec.decode(file) - frame.astype(float)) / sigma
            rows[-1] += [
                f"{8 * len(file) / frame.size:.2f}",
                f"{np.mean(errors**2) ** 0.5:.2f}, {errors.max():.1f}",
            ]
        rows[-1].append(f"{8 * len(patchcodec.encode(frame, lossless=True)) / frame.size:.2f}")
    head = [
        "",
        "Sigma",
        "`--noise-error 0.5`: bits",
        "Error: rms, worst",
        "`-q 70`: bits",
        "Error: rms, worst",
        "Exact: bits",
    ]
    publish(name, head, rows)


def encode_denoised(name, data):
    """What denoising first saves, at equal PSNR against the clean picture."""

    def point(pixels, clean, quality):
        file = patchcodec.encode(pixels, quality, threads=1)
        return len(file), psnr(clean, patchcodec.decode(file, threads=1))

    def curve(change):
        inputs = [(change(pair.noisy), pair.clean) for pair in pairs]
        return np.mean([[point(*each, quality) for quality in QUALITIES] for each in inputs], axis=0).T

    pairs = [load() for load in real_pairs(data / "real-noise", 6)["real noise"].values()]
    cleaned, plain = curve(lambda pixels: patchcodec.denoise(pixels, threads=1)), curve(np.asarray)
    found = bd_rate(*cleaned, *plain)
    row = [f"{found.percent:+.1f}%", f"{found.low:.1f} to {found.high:.1f}"]
    row += [f"{max(scores):.2f} dB" for _, scores in (cleaned, plain)]
    publish(name, ["Bytes with `--denoise`", "At equal PSNR", "Best PSNR with it", "Without"], [row])

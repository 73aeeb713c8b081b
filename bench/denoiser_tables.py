"""The denoiser's tables, from the stored results. A row whose results are missing is left out."""

from suites import scores_of, seconds, stored

from patchcodec.reports.common.page import number
from patchcodec.reports.common.trial import grouped, mean_of

USUAL, OPENCV, BM3D = "patchcodec-e4", "opencv-nlm", "bm3d"
WHITE = {"kodak": "Kodak", "set12": "Set12"}
REAL = {
    "whole-photos": "Whole high-ISO JPEGs: PolyU",
    "phone-noise": "Phones: SIDD",
    "real-noise": "Crops of such JPEGs: PolyU",
    "microscope-noise": "Microscopes: FMD",
}
# DnCNN, DRUNet and SwinIR, from tables 5 and 6 of Liang et al., "SwinIR: Image Restoration Using Swin
# Transformer" (2021).
PUBLISHED = {
    "kodak": {
        "sigma 15": (34.60, 35.31, 35.34),
        "sigma 25": (32.14, 32.89, 32.89),
        "sigma 50": (28.95, 29.86, 29.79),
    },
    "set12": {
        "sigma 15": (32.86, 33.25, 33.36),
        "sigma 25": (30.44, 30.94, 31.01),
        "sigma 50": (27.18, 27.90, 27.91),
    },
}


def psnr_by_image(suite, noise):
    """By method and by image."""
    rows = grouped(scores_of(suite)["rows"], "noise").get(noise, [])
    return {name: {row["image"]: row["psnr"] for row in own} for name, own in grouped(rows, "method").items()}


def mean_psnr(scores, method, images):
    """Over exactly these images, or None."""
    own = scores.get(method, {})
    return sum(own[image] for image in images) / len(images) if set(images) <= own.keys() else None


def white_noise():
    rows = [
        [
            f"{WHITE[folder]} ({len(scores[USUAL])}), {noise}",
            *(number(mean_psnr(scores, method, scores[USUAL])) for method in (USUAL, BM3D, OPENCV)),
            *map(number, published),
        ]
        for folder in WHITE
        for noise, published in PUBLISHED[folder].items()
        if USUAL in (scores := psnr_by_image(f"noisy-{folder}", noise))
    ]
    return ["PSNR (dB)", "Ours", "BM3D", "OpenCV", "DnCNN", "DRUNet", "SwinIR"], rows


def real_noise():
    rows = []
    for folder, label in REAL.items():
        if USUAL in (scores := psnr_by_image(folder, "real noise")):
            sets = {f"{label} ({len(scores[USUAL])})": scores[USUAL]}
            if 0 < len(part := scores.get(BM3D, ())) < len(scores[USUAL]):
                sets[f"{len(part)} of those"] = part
            rows += [
                [
                    name,
                    *(number(mean_psnr(scores, method, images)) for method in ("noisy", USUAL, BM3D, OPENCV)),
                ]
                for name, images in sets.items()
            ]
    return ["PSNR (dB)", "Noisy", "Ours", "BM3D", "OpenCV"], rows


def mean_seconds(race):
    by_method = grouped((stored(f"times/denoise-{race}") or {"rows": []})["rows"], "method")
    return {name: mean_of(rows, "seconds") for name, rows in by_method.items()}


def denoise_speed():
    races = [
        ("whole", "Whole photos of 5 MP (5)", OPENCV, "OpenCV"),
        ("kodak", "Kodak (24), sigma 25", OPENCV, "OpenCV"),
        ("corner", "A 256x256 corner of one", BM3D, "BM3D"),
    ]
    rows = [
        [images, seconds(times[USUAL]), label, seconds(times[peer]), f"{times[peer] / times[USUAL]:.3g}"]
        for race, images, peer, label in races
        if peer in (times := mean_seconds(race))
    ]
    return ["Images", "Our mean time", "Against", "Its time", "Speed"], rows


def readme_rows():
    def gain(scores, peer):
        difference = mean_psnr(scores, USUAL, scores[peer]) - mean_psnr(scores, peer, scores[peer])
        return f"{abs(difference):.1f} dB {'cleaner' if difference > 0 else 'less clean'}"

    white, phones = psnr_by_image("noisy-kodak", "sigma 25"), psnr_by_image("phone-noise", "real noise")
    whole, times = psnr_by_image("whole-photos", "real noise"), mean_seconds("whole")
    if {USUAL, OPENCV, BM3D} <= whole.keys() and OPENCV in times:
        ours = f"`denoise`, {len(whole[USUAL])} whole high-ISO photos"
        speed = f"{times[OPENCV] / times[USUAL]:.1f} times as fast"
        yield [ours, "OpenCV's non-local means at its best strength", gain(whole, OPENCV), speed]
        yield [ours, "BM3D at its best strength", gain(whole, BM3D), ""]
    if {USUAL, BM3D} <= white.keys() and white[USUAL].keys() == white[BM3D].keys():
        times = mean_seconds("corner")
        speed = (
            f"{times[BM3D] / times[USUAL]:.0f} times as fast, on one 256x256 crop"
            if BM3D in times
            else "Not timed"
        )
        yield ["`denoise`, white noise of sigma 25", "BM3D", gain(white, BM3D), speed]
    if {USUAL, BM3D} <= phones.keys() and phones[BM3D].keys() <= phones[USUAL].keys():
        ours = f"`denoise`, {len(phones[BM3D])} crops of real phone noise (SIDD)"
        yield [ours, "BM3D at its best strength", gain(phones, BM3D), ""]


TABLES = [white_noise, real_noise, denoise_speed]

import pickle

import numpy as np
import pytest
from click.testing import CliRunner
from codec_samples import photo, psnr
from PIL import Image
from scipy.ndimage import gaussian_filter

import patchcodec
from patchcodec import Model, PatchcodecError, decode, encode
from patchcodec.cli import main
from patchcodec.encoder import units
from patchcodec.encoder.search.tuning import EFFORTS, TUNES
from patchcodec.format.layout import NEXT_STATE
from patchcodec.format.model import default_model
from patchcodec.threads import one_blas_thread
from patchcodec.training import classes, collection, filter_tuning, photos
from patchcodec.training.memory import Tally, Weights, memory_gradients
from patchcodec.training.parameters import from_model, to_arrays
from patchcodec.training.rounds import Exercise, gather_samples


def fabrics(count, seed=0):
    """A collection unlike photos: one slanted weave, under changing light."""
    random, (y, x) = np.random.default_rng(seed), np.indices((96, 96))
    for _ in range(count):
        light, depth = gaussian_filter(random.normal(0, 1, (2, 96, 96)), (0, 9, 9)) * 30
        weave = np.sin(1.9 * x + 0.8 * y + random.uniform(0, 7)) + np.sin(
            0.7 * x - 2.1 * y + random.uniform(0, 7)
        )
        yield np.clip(
            128 + 20 * light + (20 + 6 * depth) * weave + random.normal(0, 1, x.shape), 0, 255
        ).astype(np.uint8)


@pytest.fixture(scope="module")
def training():
    return patchcodec.adapt(fabrics(20))


def test_a_collection_gets_smaller_by_what_is_reported(training):
    unseen = list(fabrics(4, seed=1))
    before, after = (
        sum(len(encode(image, psnr=38, model=model)) for image in unseen) for model in (None, training.model)
    )
    assert training.saving > 0.1
    assert 1 - after / before == pytest.approx(training.saving, abs=0.1)
    assert (training.images, training.held_aside) == (20, 4)
    assert "not worth it" in training.describe()
    assert "not worth it" not in training.describe(training.images_to_pay)


def test_a_model_is_needed_saved_and_carried(training, tmp_path):
    model, image = training.model, next(fabrics(1, seed=2))
    data = encode(image, model=model)
    for wrong in (None, default_model()):
        with pytest.raises(PatchcodecError, match=f"{model.id}.pcamodel"):
            decode(data, model=wrong)
    model.save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 500_000
    expected = decode(data, model=model)
    for copy in (
        Model.load(tmp_path / "m"),
        Model.from_bytes(model.to_bytes(decoder_only=True)),
        pickle.loads(pickle.dumps(model)),
    ):
        np.testing.assert_array_equal(decode(data, model=copy), expected)
    np.testing.assert_array_equal(decode(encode(image, model=model, embed_model=True)), expected)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda d: d[:-5], "damaged"),
        (lambda d: b"PK" + d, "not a"),
        (lambda d: d[:4] + b"\7" + d[5:], "version 7"),
    ],
)
def test_a_bad_model_names_its_cause(training, spoil, cause):
    with pytest.raises(PatchcodecError, match=cause):
        Model.from_bytes(spoil(training.model.to_bytes()))


def test_the_command_trains_on_tiny_and_mixed_images_and_keeps_an_old_model(tmp_path):
    for name, pixels in {"a": photo(1, 1), "b": photo(9, 30), "c": photo(20, 20)[..., 0]}.items():
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    arguments = ["train", str(tmp_path), "-o", str(tmp_path / "m.pcamodel")]
    first, again = CliRunner().invoke(main, arguments), CliRunner().invoke(main, arguments)
    assert first.exit_code == 0 and "worth it" in first.stderr
    assert again.exit_code == 1 and "--force" in again.stderr
    model = Model.load(tmp_path / "m.pcamodel")
    assert psnr(photo(50, 50), decode(encode(photo(50, 50), model=model), model=model)) > 33


def test_training_needs_two_images():
    with pytest.raises(PatchcodecError, match="two images"):
        patchcodec.train([photo(9, 9)])


def test_the_sample_of_a_collection_is_bounded_and_fair():
    reservoir = collection._Reservoir(100 * 64, np.random.default_rng(0))
    for index in range(2000):
        reservoir.offer(np.full((8, 8, 1), index, np.uint16))
    kept = [pixels[0, 0, 0] for pixels, _ in reservoir.pieces()]
    assert len(kept) == 100 and 800 < np.mean(kept) < 1200


def test_a_model_survives_its_floats():
    model = default_model()
    arrays = to_arrays(from_model(model))
    for name, array in {**model.arrays, **model.search_arrays}.items():
        np.testing.assert_array_equal(arrays[name], array, err_msg=name)


def test_a_class_is_least_squares_and_then_pca():
    random = np.random.default_rng(0)
    context = random.normal(size=(4000, 63))
    patches = context @ random.normal(size=(63, 36)) + random.normal(size=(4000, 36)) * np.arange(36, 0, -1)
    rows = np.hstack([context, patches])
    fit, predictor = classes.solve(rows.T @ rows, 6, 36), np.linalg.lstsq(context, patches)[0]
    np.testing.assert_allclose((fit.expand @ fit.reduce).T, predictor, atol=1e-4)
    axes = np.linalg.svd(patches - context @ predictor, full_matrices=False)[2]
    np.testing.assert_allclose(np.abs((axes * fit.basis).sum(1)), 1, atol=1e-3)


def test_the_memory_gradient_is_the_slope_of_the_bits():
    parameters, random = from_model(default_model()), np.random.default_rng(0)
    batch = gather_samples(default_model(), [Exercise.of(photo(96, 96), 60, TUNES["psnr"])], EFFORTS[4], 1)[2]
    weights = Weights(
        parameters["6.start"].swapaxes(1, 2).copy(), parameters["6.memory"], parameters["6.bias"]
    )
    hidden = random.uniform(0, 0.3, (len(batch.class_), weights.start.shape[1])).astype(np.float32)
    magnitude_bits = -np.log2(units.magnitude_chances(512))

    def bits(start, memory, bias):
        total = 0
        for units_in, class_, count, indices in zip(
            hidden, batch.class_, batch.k, np.abs(batch.indices), strict=True
        ):
            own, held, state, news = class_ % len(bias), units_in @ start[class_], 0, 0
            for i in range(count + 1):
                held = held + news * memory[own, i, 0]
                scale, odds = memory[own, i, 1:] @ np.maximum(held, 0) + bias[own, i]
                total += (i == 0 or news > 0) * np.log2(1 + 2 ** ((odds - 11) * (-1 if i == count else 1)))
                if i < count:
                    total += np.interp(6 * scale - 0.5, range(64), magnitude_bits[state % 2, :, indices[i]])
                    mantissa, exponent = np.frexp(max(2 * indices[i] - state % 2, 0) + 1.0)
                    news, state = (
                        (exponent + 2 * mantissa - 2) * 8 // 1 / 8,
                        NEXT_STATE[state][indices[i] % 2],
                    )
        return total

    gradients = memory_gradients(
        weights, parameters["6.coarseness"], batch, hidden, np.zeros_like(hidden), Tally.blank()
    )
    for index, gradient in enumerate(gradients):
        nudge = 1e-2 * gradient.astype(float) / np.linalg.norm(gradient)
        up, down = (
            bits(*(w + sign * nudge if i == index else w for i, w in enumerate(weights))) for sign in (1, -1)
        )
        assert (up - down) / 2 == pytest.approx((gradient * nudge).sum(), rel=0.05)


def test_the_filter_gradient_is_the_slope_of_the_error():
    random = np.random.default_rng(0)
    layers = [random.normal(size=shape) for shape in ((4, 3, 3, 2), (5, 1, 1, 4), (3, 3, 3, 5))]
    inputs, errors = random.normal(size=(2, 9, 8, 2))

    def loss(layers):
        values = inputs
        for layer in layers:
            windows = np.lib.stride_tricks.sliding_window_view(values, layer.shape[1:3], (0, 1))
            values = np.maximum(sums := np.einsum("yxcij,oijc->yxo", windows, layer), 0)
        return np.square(sums[..., :2] - errors[2:-2, 2:-2]).sum() / 2

    nudges = [1e-7 * random.normal(size=layer.shape) for layer in layers]
    expected = sum(
        (g * n).sum() for g, n in zip(filter_tuning.gradients(layers, inputs, errors), nudges, strict=True)
    )
    assert loss([w + n for w, n in zip(layers, nudges, strict=True)]) - loss(layers) == pytest.approx(
        expected, rel=1e-3
    )


@one_blas_thread()  # as the trainer's command has it
def test_training_from_nothing_learns_and_is_seeded(monkeypatch):
    monkeypatch.setattr(
        photos, "SHAPES", {size: photos.Shape(2, 36, 8, (16, 16), (16, 16)) for size in (24, 12, 6)}
    )

    def models(rounds, threads):
        trained = photos.train_photo_model([photo(300, 300)], rounds, 3, seed=1, threads=threads)
        return [Model.from_arrays(to_arrays(parameters), level=1) for parameters in trained]

    first, *_, last = models(5, threads=2)  # on so few crops, any one round may do harm
    assert models(1, threads=1)[0].id == first.id
    sizes = [len(encode(photo(200, 200), psnr=34, tune="psnr", model=model)) for model in (first, last, None)]
    assert sizes == sorted(set(sizes), reverse=True)

from dataclasses import replace

import numpy as np
import pytest
from skimage import data

from patchcodec.denoising.network import conditions
from patchcodec.denoising.network.shrink import shipped_network
from patchcodec.denoising.noise import measure
from patchcodec.denoising.planes import project, shipped_basis, to_planes


@pytest.mark.parametrize("size", ["small", "full"])
@pytest.mark.parametrize("planes", [1, 3])
def test_inference_matches_the_network_that_was_trained(planes, size):
    torch = pytest.importorskip("torch")
    from patchcodec.training.denoiser.network import Twin

    noisy = data.astronaut()[100:180, 150:230, :planes] + np.random.default_rng(0).normal(
        0, 12, (80, 80, planes)
    )
    noise, network = replace(measure(noisy, shipped_basis()), ceiling=255), shipped_network(planes, size)
    given, _ = conditions.pad(to_planes(noisy, 100, noise.sigma), (2, 2))
    context = conditions.surroundings(project(given, shipped_basis(), conditions.STRIDE)[..., 0], noise, 100)
    inputs = (np.moveaxis(given, 0, -1), context, conditions.summary(noise))
    twin = Twin(shipped_basis(), len(context), torch.device("cpu"))
    weights = {name: torch.tensor(weight).float() for name, weight in network.weights.items()}
    expected = twin.find_noise(weights, *(torch.tensor(array)[None] for array in inputs))[0].numpy()
    assert expected.std() > 0.3
    # In sigmas. The real network rounds its coefficients to 16 bits.
    np.testing.assert_allclose(np.moveaxis(network.find_noise(given, noise, 100), 0, -1), expected, atol=5e-3)


# Clipped white noise in colour is left out: the colour networks learn to undo its bias.
@pytest.mark.parametrize(
    ("kind", "planes"), [("white", 1), ("camera", 1), ("camera", 3), ("photons", 1), ("photons", 3)]
)
def test_simulated_noise_is_seeded_and_keeps_the_mean(kind, planes):
    pytest.importorskip("cv2")
    from patchcodec.training.denoiser.examples import simulate

    for seed in range(5):
        first, again = (
            simulate(np.random.default_rng(seed), [data.chelsea()], planes, kind, 256) for _ in "ab"
        )
        np.testing.assert_array_equal(first[0], again[0])
        error = first[0] - first[1]
        assert error.shape == (256, 256, planes)
        assert abs(error.mean()) < 0.1 * error.std()


@pytest.mark.parametrize("kind", ["developed", "grain", "patterned"])
def test_sensor_noise_is_seeded_and_leaves_the_scene(kind):
    pytest.importorskip("cv2")
    from patchcodec.training.denoiser.examples import simulate

    for seed in range(5):
        first, again = (simulate(np.random.default_rng(seed), [data.chelsea()], 3, kind, 256) for _ in "ab")
        np.testing.assert_array_equal(first[0], again[0])
        error = first[0] - first[1]
        assert 0.5 < error.std() < 80
        assert error.reshape(8, 32, 8, 32, 3).mean(axis=(1, 3)).std() < 0.6 * error.std()


@pytest.mark.parametrize("planes", [1, 3])
def test_examples_fill_their_layout(planes):
    pytest.importorskip("cv2")
    from patchcodec.training.denoiser.examples import examples, layout

    supply = examples(np.random.default_rng(0), [data.chelsea()], shipped_basis(), planes)
    shelf = np.array([next(supply) for _ in range(12)], layout(planes))
    assert all(np.isfinite(shelf[name]).all() for name in shelf.dtype.names)
    assert 0.3 < np.median(shelf["error"].std(axis=(1, 2, 3))) < 3  # the unit is the measured sigma

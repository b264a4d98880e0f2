"""The sine basis, against its formulas."""

import numpy as np

from driftvol.numerics.sine_basis import SineBasis

BASIS = SineBasis.from_length(6.0, count=12, corner_frequency=0.7)


def test_features_are_sines_with_decaying_amplitudes():
    z, frequencies = np.linspace(-3, 3, 41), np.arange(1, 13) * np.pi / 6
    expected = np.sin((z[:, None] + 3) * frequencies)
    np.testing.assert_allclose(BASIS.evaluate_from_centre(z), expected, atol=1e-13)
    amplitudes = (0.49 / (0.49 + frequencies**2)) ** 1.5
    np.testing.assert_allclose(BASIS.evaluate_features(z), expected * amplitudes, atol=1e-13)


def test_features_vanish_outside_the_interval():
    np.testing.assert_allclose(BASIS.evaluate_features(np.array([-10, 3.5])), 0, atol=1e-13)


def test_products_fill_a_quarter_disc_with_isotropic_amplitudes():
    first, second, amplitudes = BASIS.select_products(7)
    expected = [(i, j) for i in range(1, 8) for j in range(1, 8) if i * i + j * j <= 50]
    np.testing.assert_array_equal(np.column_stack([first, second]) + 1, expected)
    frequencies = np.linalg.norm(expected, axis=1) * np.pi / 6
    np.testing.assert_allclose(amplitudes, (0.49 / (0.49 + frequencies**2)) ** 1.5)

import numpy as np
import pytest

from privsub._io.images.pixels import read_pgm
from tests.datasets.tables import damaged

PLAIN = b"P2\n# made by a test\n2 2\n255\n10 32\n  9 200\n"
RAW = b"P5\n2 2\n255\n\n \t\xc8"


@pytest.mark.parametrize(
    ("content", "maxval"),
    [
        (PLAIN, 255),
        (PLAIN.replace(b"\n", b"\r\n"), 255),
        (b"P2 2 2 70#why\n10 32 9 #odd\n200".replace(b"70", b"700"), 700),
        (RAW, 255),
        (RAW + b"\n", 255),
        (b"P5 2#width\n2 200 \n \t\xc8", 200),
        (b"P5\r\n2 2\r\n255\r\n\n \t\xc8", 255),
        (b"P5\r2 2\r255\r\n \t\xc8", 255),
        (b"P5\n2 2\n65535\n\0\n\0 \0\t\0\xc8", 65535),
    ],
)
def test_every_form_is_read_though_its_first_pixels_are_white_space(content, maxval):
    pixels, found = read_pgm("a.pgm", content)
    assert (pixels.tolist(), found) == ([[10, 32], [9, 200]], maxval)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (RAW[:-1], "holds 3"),
        (RAW + b"more", "holds 8"),
        (b"P5 999999999 999999999 255 abc", "claims 999999999 x 999999999"),
        (b"P5 1 1 0 a", "impossible header"),
        (b"P5 1 1 9 a", "above its maxval"),
        (b"P2 1 1 9 -1", "not a grey level"),
        (b"P6 1 1 255 abc", "PGM header"),
        pytest.param(b"P5" + b" #" * 100_000, "PGM header", id="endless comment"),
    ],
)
def test_a_bad_file_is_named(content, cause):
    with pytest.raises(ValueError, match=rf"a\.pgm .*{cause}"):
        read_pgm("a.pgm", content)


@pytest.mark.parametrize("original", [PLAIN, RAW])
def test_damage_gives_an_image_or_a_clear_error(original):
    errors = []
    for content in damaged(original, 1000):
        try:
            pixels, maxval = read_pgm("a.pgm", content)
            assert pixels.max() <= maxval
        except ValueError as error:
            errors.append(str(error))
    assert len(errors) > 500
    assert all(error.startswith("a.pgm ") for error in errors)


@pytest.mark.parametrize("maxval", [1, 255, 256, 65535])
def test_random_images_come_back_and_never_from_a_raw_file_cut_short(maxval):
    rng = np.random.default_rng(maxval)
    for height, width in rng.integers(1, 5, (20, 2)):
        pixels = rng.integers(0, maxval + 1, (height, width))
        header = f" {width} {height} {maxval}\n".encode()
        raw = b"P5" + header + pixels.astype(">u2" if maxval > 255 else "u1").tobytes()
        plain = b"P2" + header + " ".join(map(str, pixels.flat)).encode()
        for content in (raw, plain):
            assert read_pgm("a.pgm", content)[0].tolist() == pixels.tolist()
        for end in range(len(raw)):
            with pytest.raises(ValueError, match=r"a\.pgm "):
                read_pgm("a.pgm", raw[:end])

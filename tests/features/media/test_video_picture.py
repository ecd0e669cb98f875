from fractions import Fraction

import av
import numpy as np
import pytest

from affectflow.features.media.video import Video
from affectflow.records import Media
from tests.builders.video import write_video

COLOURS = np.array([[(200, 40, 40), (40, 180, 60)], [(50, 60, 210), (228, 180, 150)]], np.uint8)
QUARTERS = COLOURS.repeat(32, axis=0).repeat(48, axis=1)


def first_image(path, **settings):
    return next(iter(Video(Media(str(path), **settings), 25))).rgb()


def assert_looks_like(image, expected):
    assert image.shape == expected.shape
    assert np.percentile(np.abs(image.astype(int) - expected), 80) <= 4


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_rotation_and_mirroring_come_before_the_crop(tmp_path, degrees, mirrored):
    path = write_video(
        tmp_path / "a.mp4", [QUARTERS], adjust=lambda stream: stream.set_display_rotation(degrees, mirrored)
    )
    expected = np.rot90(QUARTERS, degrees // 90)[:, :: -1 if mirrored else 1]
    height, width, _ = expected.shape
    assert_looks_like(first_image(path), expected)
    assert_looks_like(first_image(path, crop=(0.5, 0, 1, 0.75)), expected[: height * 3 // 4, width // 2 :])


@pytest.mark.parametrize(("aspect", "axis"), [(Fraction(2), 1), (Fraction(1, 2), 0)])
def test_pixels_that_are_not_square_are_stretched(tmp_path, aspect, axis):
    def adjust(stream):
        stream.codec_context.sample_aspect_ratio = aspect

    path = write_video(tmp_path / "a.mp4", [QUARTERS], adjust=adjust)
    assert_looks_like(first_image(path), QUARTERS.repeat(2, axis=axis))


@pytest.mark.parametrize(
    ("codec", "pixels"),
    [
        ("ffv1", "yuv411p"),
        ("ffv1", "yuv422p"),
        ("ffv1", "yuv444p"),
        ("ffv1", "yuv420p10le"),
        ("ffv1", "yuv420p"),
        ("ffv1", "bgr0"),
        ("mjpeg", "yuvj420p"),
    ],
)
def test_any_pixel_format_and_an_odd_size_give_the_same_colours(tmp_path, codec, pixels):
    image = np.ascontiguousarray(QUARTERS[:-1, :-1])
    assert_looks_like(
        first_image(write_video(tmp_path / "a.mkv", [image], codec=codec, pixels=pixels)), image
    )


def test_high_definition_colours_are_read_as_marked(tmp_path):
    frame = av.VideoFrame.from_ndarray(QUARTERS).reformat(format="yuv420p", dst_colorspace="ITU709")
    path = write_video(tmp_path / "a.mp4", [frame], options={"colorspace": "bt709"})
    assert_looks_like(first_image(path), QUARTERS)


def test_nothing_outside_the_crop_shows_in_a_region(tmp_path):
    path = write_video(tmp_path / "a.mp4", [QUARTERS])
    (picture,) = Video(Media(str(path), crop=(0, 0, 0.5, 1)), 25)
    image = picture.region(np.eye(2, 3), 96, 64)
    assert_looks_like(image[:, :48], QUARTERS[:, :48])
    assert image[:, 50:].max() == 0


@pytest.mark.parametrize("marked", [True, False])
def test_interlaced_movement_shows_one_moment(tmp_path, marked):
    first_field, woven = np.zeros((2, 64, 96, 3), np.uint8)
    first_field[:, 16:40] = woven[::2, 16:40] = woven[1::2, 48:72] = 255
    options = {"flags": "+ildct+ilme"} if marked else {}
    image = first_image(write_video(tmp_path / "a.avi", [woven] * 2, codec="mpeg4", options=options))
    assert np.abs(image.astype(int) - first_field)[:-1].max() < 30


def test_a_still_interlaced_picture_keeps_both_fields(tmp_path):
    still = np.zeros((64, 96, 3), np.uint8)
    still[21:40] = 255
    path = write_video(tmp_path / "a.mp4", [still] * 2, options={"flags": "+ildct+ilme"})
    assert np.abs(first_image(path).astype(int) - still).max() < 30

"""What becomes of a picture before it is stored or sent."""

import base64
import io
import random
import struct
import zlib

import pytest
from PIL import Image, ImageCms, PngImagePlugin

from swarm.documents.attachments import read, read_all
from swarm.documents.pictures.fitting import fitted
from swarm.support.errors import UsageError
from tests.helpers.sample_files import picture_file as saved
from tests.helpers.sample_files import png

RED, WHITE = (255, 0, 0), (255, 255, 255)
# `flag` with the orientation 8 and a camera's name, as pillow-heif encoded it. Our decoder cannot encode.
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAchtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAADRpbG9jAAAA"
    "AERAAAIAAQAAAAAB7AABAAAAAAAAAEQAAgAAAAACMAABAAAAAAAAAD4AAAA4aWluZgAAAAAAAgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZl"
    "AgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAABB2lwcnAAAADmaXBjbwAAAHZodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH/"
    "/wNwAAADAJAAAAMAAAMAHroCQGEAAQAqQgEBA3AAAAMAkAAAAwAAAwAeoCiBBZbq5Ka5uAhoMCAAAAMDIAAAAwAhYgABAAZEAcFzwYkAAAATY29s"
    "cm5jbHgAAQANAAaAAAAAFGlzcGUAAAAAAAAAUAAAAEAAAAAoY2xhcAAAAFAAAAABAAAAKAAAAAEAAAAAAAAAAv///+gAAAACAAAAEHBpeGkAAAAA"
    "AwgICAAAAAlpcm90AQAAABlpcG1hAAAAAAAAAAEAAQaBAgMFhIYAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAAIptZGF0AAAAQCgBrwnRsYA9"
    "8yL///I/N//8sM7L+8WrEvV7UqVC/iH4rkFj+vEd6hxjEPthGbcjqUrPT3MPCVR4oOQxngptzsMAAAAGRXhpZgAATU0AKgAAAAgAAgEPAAIAAAAO"
    "AAAAJgESAAMAAAABAAgAAAAAAABTZWNyZXQgY2FtZXJhAA=="
)


def opened(data):
    return Image.open(io.BytesIO(read(data).data))


def near(colour):
    return pytest.approx(colour, abs=12)


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112], tags[0x010F] = orientation, "Secret camera"
    tags.get_ifd(0x8825)[18] = "Secret place"
    return tags.tobytes()


def flag():
    """White, with red on its left."""
    image = Image.new("RGB", (80, 40), WHITE)
    image.paste(RED, (0, 0, 40, 40))
    return image


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize(("orientation", "size", "red"), [(1, (80, 40), (9, 9)), (8, (40, 80), (9, 70))])
def test_a_photo_is_upright_and_has_no_metadata(kind, orientation, size, red):
    data = saved(flag(), kind, exif=exif(orientation), xmp=b"<x>Secret</x>", comment="Secret") + b"Secret video"
    file = read(data)
    assert b"Secret" not in file.data and not opened(data).getexif()
    assert opened(data).size == size and opened(data).getpixel(red) == near(RED)
    assert fitted(data) == fitted(file.data) == [(file.data, file.media_type)]


@pytest.mark.parametrize(
    ("kind", "options"), [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {}), ("WEBP", {})]
)
def test_a_clean_picture_keeps_its_bytes_and_one_with_metadata_its_pixels(kind, options):
    clean, notes = saved(flag(), kind, **options), PngImagePlugin.PngInfo()
    notes.add_text("Author", "Secret")
    assert read(clean).data == clean
    noted = saved(flag(), kind, exif=exif(1), pnginfo=notes, **options)
    assert b"Secret" not in read(noted).data and opened(noted).tobytes() == opened(clean).tobytes()


@pytest.mark.parametrize("kind", ["BMP", "GIF", "TIFF"])
def test_a_type_that_some_provider_refuses_becomes_a_png(kind):
    file = read((f"scan.{kind}", saved(flag(), kind)))
    assert (file.name, file.media_type) == ("scan.png", "image/png") and opened(file.data).tobytes() == flag().tobytes()


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP"])
def test_an_animation_gives_its_first_frame(kind):
    image = opened(saved(flag(), kind, save_all=True, append_images=[Image.new("RGB", (80, 40))]))
    assert not image.is_animated and image.getpixel((9, 9)) == near(RED)


@pytest.mark.parametrize(
    ("mode", "colour", "kind", "seen"),
    [
        ("CMYK", (0, 255, 255, 0), "JPEG", RED),
        ("CMYK", (0, 255, 255, 0), "TIFF", RED),
        ("I;16", 32768, "PNG", (128, 128, 128)),
        ("I;16B", 32768, "TIFF", (128, 128, 128)),
        ("F", 0.5, "TIFF", (128, 128, 128)),
        ("LAB", (255, 128, 128), "TIFF", WHITE),
        ("RGBA", (0, 0, 0, 0), "PNG", WHITE),
    ],
)
def test_colours_are_those_that_a_viewer_shows(mode, colour, kind, seen):
    assert opened(saved(Image.new(mode, (8, 8), colour), kind)).convert("RGB").getpixel((4, 4)) == near(seen)


def test_a_colour_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "Swap".encode("utf-16-be"))
    image = opened(saved(flag(), "PNG", icc_profile=swapped))
    assert image.getpixel((9, 9)) == near((0, 0, 255)) and "icc_profile" not in image.info


@pytest.mark.parametrize("ink", [0, 255])
def test_lettering_on_nothing_stands_out(ink):
    logo = Image.new("LA", (8, 8), (ink, 0))
    logo.putpixel((0, 0), (ink, 255))
    darkest, lightest = opened(saved(logo, "PNG")).getextrema()
    assert lightest - darkest > 200


def test_each_page_of_a_tiff_is_a_picture():
    def fax(pages):
        first, *rest = (Image.new("1", (100, 50 + page)) for page in range(pages))
        return "fax.tif", saved(first, "TIFF", save_all=True, append_images=rest, dpi=(200, 100), compression="group4")

    files = read_all([fax(2)])
    assert [file.name for file in files] == ["fax (1 of 2).png", "fax (2 of 2).png"] and read_all(files) == files
    assert [opened(file.data).size for file in files] == [(100, 100), (100, 102)]
    with pytest.raises(UsageError, match="has more than 10 pages"):
        read(fax(11))
    with pytest.raises(UsageError, match="each page of a picture counts"):
        read_all([fax(6), fax(6)])


def test_a_long_screenshot_is_cut_and_not_shrunk():
    sizes = [opened(file.data).size for file in read_all([saved(Image.new("L", (1000, 9000)), "PNG")])]
    assert sizes == [(1000, 1860)] * 4 + [(1000, 1800)]
    assert opened(saved(Image.new("L", (9000, 90)), "PNG")).size == (8000, 80)


@pytest.mark.slow
def test_a_photo_of_48_megapixels_and_over_10_mb_is_scaled(tmp_path):
    noise = Image.frombytes("L", (8064, 6048), random.Random(1).randbytes(8064 * 6048))
    noise.save(path := tmp_path / "photo.jpg", quality=40, exif=exif(6))
    assert path.stat().st_size > 12e6
    assert len(read(path).data) <= 3_750_000 and opened(path).size == (1936, 2581)


@pytest.mark.parametrize("side", [9000, 100_000])
def test_too_many_pixels_are_refused_before_they_are_decoded(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    with pytest.raises(UsageError, match="more than 70 megapixels"):
        read(png()[:12] + header + struct.pack(">I", zlib.crc32(header)) + png()[33:])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP"])
def test_a_picture_that_is_cut_off_is_refused(kind):
    data = saved(flag(), kind)
    with pytest.raises(UsageError, match='"a" is a damaged picture'):
        read(("a", data[: len(data) // 2]))


def test_a_heic_photo_becomes_an_upright_jpeg():
    file = read(("IMG_1.HEIC", HEIC))
    assert (file.name, opened(HEIC).size, opened(HEIC).getpixel((9, 70))) == ("IMG_1.jpeg", (40, 80), near(RED))
    assert b"Secret" in HEIC and b"Secret" not in file.data

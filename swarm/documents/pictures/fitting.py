"""Decoding a picture, and encoding it again where a provider would refuse or misread it. This runs in a worker."""

import io
import math
from contextlib import suppress
from typing import cast

from pi_heif import register_heif_opener  # type: ignore[import-untyped]
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageStat

from swarm.documents.pictures import Picture, picture_type
from swarm.documents.pictures.metadata import BARE
from swarm.documents.workers import Unreadable

MOST_BYTES, LONGEST_SIDE = 3_750_000, 8000  # Bedrock's limits, which are the lowest
SCALED_PIXELS = 5_000_000
MOST_PIXELS = 70_000_000  # as decoded. A JPEG is decoded at as little as an eighth of its width.
MOST_PAGES, MOST_PIECES = 10, 5
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "AVIF", "HEIF", "TIFF", "BMP")
_SCREEN_WIDTH, _OVERLAP = 320, 60

register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
Image.MAX_IMAGE_PIXELS = 250_000_000  # Pillow's own limit would refuse a phone's photo of 200 megapixels.


def fitted(data: bytes) -> list[Picture]:
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.format == "TIFF":
                return _pages(image)
            return _fitted(image, data)
    except Unreadable:
        raise
    except Image.DecompressionBombError:
        raise _too_many_pixels() from None
    except Exception:  # Decoders raise errors of every kind.
        raise Unreadable("is a damaged picture, or of a kind that cannot be read") from None


def _too_many_pixels() -> Unreadable:
    return Unreadable(f"is a picture of more than {MOST_PIXELS // 10**6} megapixels")


def _pages(tiff: Image.Image) -> list[Picture]:
    pictures: list[Picture] = []
    for number in range(getattr(tiff, "n_frames", 1)):
        tiff.seek(number)
        if number and tiff.getexif().get(ExifTags.Base.NewSubfileType, 0) & 0b101:  # a thumbnail or a mask
            continue
        if len(pictures) >= MOST_PAGES:
            raise Unreadable(f"has more than {MOST_PAGES} pages")
        pictures += _fitted(tiff, b"")
    return pictures


def _fitted(image: Image.Image, data: bytes) -> list[Picture]:
    size, kind = image.size, picture_type(data) or ""
    lossless = kind not in ("image/jpeg", "image/heic", "image/avif")
    if not _is_long(image):
        image.draft(None, _scaled_size(image))
    if image.width * image.height > MOST_PIXELS:
        raise _too_many_pixels()
    image.load()
    if kind in BARE and max(size) <= LONGEST_SIDE and _needs_no_change(image):
        bare = BARE[kind](data)
        if len(bare) <= MOST_BYTES and (bare == data or math.prod(size) <= SCALED_PIXELS):
            return [Picture(bare, kind)]
    profile = image.info.get("icc_profile")
    pieces = [_scaled(piece) for piece in _pieces(image)]
    return [_encoded(_in_srgb(piece, profile), lossless) for piece in pieces]


def _needs_no_change(image: Image.Image) -> bool:
    profile = _profile(image.info.get("icc_profile"))
    return (
        _orientation(image) == 1
        and image.mode in ("1", "L", "LA", "P", "RGB", "RGBA")
        and (not profile or "sRGB" in (profile.profile.profile_description or ""))
        and (image.format == "MPO" or not getattr(image, "is_animated", False))
        # Providers differ in what they put behind a transparent picture, and dark lettering is lost on black.
        and not (image.has_transparency_data and image.convert("LA").getchannel("A").histogram()[0])
    )


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # Damaged metadata does not spoil the pixels.
        if (orientation := image.getexif().get(ExifTags.Base.Orientation, 1)) in range(2, 9):
            return int(orientation)
    return 1


def _is_long(image: Image.Image) -> bool:
    """Whether it is like a screenshot of a whole page, whose words could not be read if it were scaled to fit."""
    return image.width >= _SCREEN_WIDTH and image.height > max(LONGEST_SIDE, 3 * image.width)


def _pieces(image: Image.Image) -> list[Image.Image]:
    if not _is_long(image) or _orientation(image) != 1:
        return [image]
    count = min(math.ceil(image.height / max(2 * image.width, 2000)), MOST_PIECES)
    step = math.ceil(image.height / count)
    tops = range(0, image.height, step)
    return [image.crop((0, top, image.width, min(top + step + _OVERLAP, image.height))) for top in tops]


def _scaled_size(image: Image.Image) -> tuple[int, int]:
    scale = min(1, LONGEST_SIDE / max(image.size), math.sqrt(SCALED_PIXELS / (image.width * image.height)))
    return max(int(image.width * scale), 1), max(int(image.height * scale), 1)


def _scaled(image: Image.Image) -> Image.Image:
    """A copy that is small enough and upright, with 8 bits for each colour."""
    orientation, size = _orientation(image), _scaled_size(image)
    across, down = map(float, image.info.get("dpi", (0, 0)))
    if image.mode == "1" and down and 1.5 < across / down < 2.5:  # A fax's dots are twice as tall as they are wide.
        size = (size[0], min(round(size[1] * across / down), LONGEST_SIDE))
    if image.mode.startswith(("I", "F")):  # Pillow would make every shade above 255 white.
        image = image.convert("F")
        brightest = cast(float, image.getextrema()[1])
        white = next((white for white in (1, 255, 4095, 65535) if brightest <= white), brightest)
        image = image.point(lambda shade: shade * (255 / white)).convert("L")
    if image.has_transparency_data:
        mode = "LA" if image.mode in ("1", "L", "LA") else "RGBA"
    else:
        mode = {"1": "L", "L": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    image = image if image.mode == mode else image.convert(mode)
    # One colour at a time, because Pillow would first copy the whole of a transparent picture.
    image = Image.merge(mode, [image.getchannel(band).resize(size, Image.Resampling.LANCZOS) for band in mode])
    image.info = {}
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return ImageOps.exif_transpose(image)


def _profile(data: bytes | None) -> ImageCms.ImageCmsProfile | None:
    with suppress(OSError):
        return ImageCms.ImageCmsProfile(io.BytesIO(data)) if data else None
    return None


def _in_srgb(image: Image.Image, icc_profile: bytes | None) -> Image.Image:
    """What is transparent becomes white, or dark grey behind a picture that is itself nearly white."""
    alpha = image.getchannel("A") if image.has_transparency_data else None
    image = image.convert(image.mode.removesuffix("A"))
    if profile := _profile(icc_profile):
        with suppress(ImageCms.PyCMSError):  # Viewers also ignore a profile that does not suit its picture.
            image = ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    image = image if image.mode == "L" else image.convert("RGB")
    if alpha:
        light = alpha.getbbox() and ImageStat.Stat(image.convert("L"), alpha).mean[0] > 200
        image = Image.composite(image, Image.new(image.mode, image.size, "#333" if light else "white"), alpha)
    image.info = {}
    return image


def _encoded(image: Image.Image, lossless: bool) -> Picture:
    """A screenshot or a scan stays free of JPEG's blur if there is room."""
    if lossless and len(data := _saved(image, "PNG")) <= MOST_BYTES:
        return Picture(data, "image/png")
    while len(data := _saved(image, "JPEG", quality=85, subsampling=0)) > MOST_BYTES:
        image = ImageOps.scale(image, 0.8)
    return Picture(data, "image/jpeg")


def _saved(image: Image.Image, kind: str, **options: int) -> bytes:
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()

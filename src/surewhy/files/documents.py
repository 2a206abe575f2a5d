"""Texts and images to explain, each with the name by which a user knows it."""

import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from surewhy.errors import InputError, require
from surewhy.files.paths import existing_file, open_text, reading

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
TEXT_SUFFIXES = (".txt", ".md")


def files_in(path: str | os.PathLike[str], suffixes: Collection[str]) -> list[Path]:
    """A folder's files of these kinds, those of its subfolders too, by name. Hidden ones are left out."""
    folder = Path(path)
    found = (file for file in folder.rglob("*") if file.suffix.lower() in suffixes and file.is_file())
    return sorted(f for f in found if not any(part.startswith(".") for part in f.relative_to(folder).parts))


def read_texts(path: str | os.PathLike[str], encoding: str = "utf-8-sig") -> dict[str, str]:
    """One text per line of a file, or per file of a folder. Blank ones are left out."""
    if Path(path).is_dir():
        texts = {}
        for one in files_in(path, TEXT_SUFFIXES):
            with open_text(one, encoding) as file:
                texts[one.relative_to(path).as_posix()] = file.read()
    else:
        with open_text(existing_file(path), encoding) as file:
            texts = {f"line {number}": line for number, line in enumerate(file, 1)}
    if not (texts := {name: text.strip() for name, text in texts.items() if text.strip()}):
        raise InputError(f"{path} holds no text.")
    return texts


def read_chat(path: str | os.PathLike[str], encoding: str = "utf-8-sig") -> dict[str, Any]:
    """The arguments of `cite`, from a JSON object of "messages", "sources" and perhaps "answer"."""
    with open_text(existing_file(path), encoding) as file:
        text = file.read()
    with reading(path, "JSON"):
        chat = json.loads(text)
    if not (isinstance(chat, dict) and {"messages", "sources"} <= set(chat)):
        raise InputError(f'{path} must hold one JSON object with "messages", "sources" and "answer".')
    return {name: chat.get(name) for name in ("messages", "sources", "answer")}


def read_images(path: str | os.PathLike[str]) -> dict[str, Path]:
    """One image file, or those of a folder. `load_image` reads each when it is needed."""
    if not Path(path).is_dir():
        return {Path(path).name: existing_file(path)}
    return {file.relative_to(path).as_posix(): file for file in files_in(path, IMAGE_SUFFIXES)}


def load_image(path: Path) -> "Image":
    """An upright PIL image, in colour unless the file is plain grey."""
    pillow, operations = require("PIL.Image", "images"), require("PIL.ImageOps", "images")
    with reading(path, "an image"), pillow.open(path) as image:
        upright = operations.exif_transpose(image)
        if upright.mode.startswith("I;16"):  # Pillow's own conversions clip the other byte orders at 255
            return pillow.fromarray(np.asarray(upright).astype("<u2"))
        return upright if upright.mode in ("L", "RGB", "RGBA", "I", "F") else upright.convert("RGB")

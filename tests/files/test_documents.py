import numpy as np
import pytest
from PIL import Image

from surewhy.errors import InputError
from surewhy.files.documents import load_image, read_images, read_texts


def test_a_text_file_holds_one_text_per_line(tmp_path):
    (path := tmp_path / "t.txt").write_bytes("\ufeffgood\r\n\r\nbad\u2028film\r\n".encode())
    assert read_texts(path) == {"line 1": "good", "line 3": "bad\u2028film"}
    path.write_bytes("Zoë".encode("cp1252"))
    with pytest.raises(InputError, match="--encoding"):
        read_texts(path)
    assert read_texts(path, "cp1252") == {"line 1": "Zoë"}


def test_a_folder_holds_one_text_per_file(tmp_path):
    (tmp_path / "more").mkdir()
    for name in ("b.txt", "more/a.TXT", ".hidden.txt", "notes.docx"):
        (tmp_path / name).write_text("two\nlines\n")
    assert read_texts(tmp_path) == {"b.txt": "two\nlines", "more/a.TXT": "two\nlines"}


def test_images_come_upright_and_without_a_palette(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("RGB", (8, 4)).save(tmp_path / "a.JPG", exif=turned)
    Image.new("RGB", (8, 4), "red").convert("P").save(tmp_path / "b.png")
    (tmp_path / "c.png").write_text("no picture")
    (tmp_path / "._a.jpg").write_text("left by macOS")
    paths = read_images(tmp_path)
    assert list(paths) == ["a.JPG", "b.png", "c.png"]
    assert load_image(paths["a.JPG"]).size == (4, 8)
    assert np.asarray(load_image(paths["b.png"]))[0, 0].tolist() == [255, 0, 0]
    with pytest.raises(InputError, match=r"c\.png as an image"):
        load_image(paths["c.png"])


def test_utf_16_without_a_mark_is_never_read_as_utf_8(tmp_path):
    (path := tmp_path / "notes.txt").write_text("plain words", "utf-16-le")
    with pytest.raises(ValueError, match="--encoding"):
        read_texts(path)
    assert read_texts(path, "utf-16-le") == {"line 1": "plain words"}


@pytest.mark.parametrize(("name", "dtype"), [("x.tif", ">u2"), ("x.tif", "<u2"), ("x.png", "<u2")])
def test_a_16_bit_image_keeps_its_values(tmp_path, name, dtype):
    pixels = np.arange(300, 64_300, 4_000).reshape(4, 4)
    Image.fromarray(pixels.astype(dtype)).save(tmp_path / name)
    np.testing.assert_array_equal(load_image(tmp_path / name), pixels)

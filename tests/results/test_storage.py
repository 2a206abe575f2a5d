import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import surewhy as sw
from surewhy.results import storage

IN_ONE_FOLDER = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def saved(tmp_path):
    e = sw.explain(lambda x: x.prod(axis=1), [1.0, 2.0, 3.0], np.eye(3))
    e.save(tmp_path / "result")
    return tmp_path / "result"


@pytest.mark.parametrize("method", ["shapley", "lime", "bayeslime", "bayesshap"])
def test_a_result_comes_back_whole(mixed_frame, method, tmp_path):
    e = sw.explain(
        lambda rows: rows["age"] * rows["owner"],
        mixed_frame[:4],
        mixed_frame,
        method=method,
        budget=300,
        rng=7,
    )
    e.save(tmp_path / "result")
    loaded = sw.load(tmp_path / "result")
    pd.testing.assert_frame_equal(loaded.to_frame(), e.to_frame())
    assert (repr(loaded), loaded.settings) == (repr(e), e.settings)
    assert (loaded.settings.method, loaded.settings.seed) == (method, 7)
    assert loaded.settings.versions["surewhy"] == sw.__version__
    assert np.array_equal(loaded[0].draw(3), e[0].draw(3))
    assert loaded[0].samples_to_go(1e-3) == e[0].samples_to_go(1e-3)


def test_a_file_of_format_version_one_opens():
    e = sw.load(Path(__file__).with_name("explanations_v1.surewhy"))
    assert (len(e), e.feature_names, e.settings.method) == (2, ("age", "city", "opened"), "bayeslime")
    assert e[1].feature_values[:2] == (21, None)
    assert e[0].posterior.error_uncertainty > 0
    assert "surrogate" in repr(e)


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text()
    | st.datetimes()
    | st.dates()
)


@IN_ONE_FOLDER
@given(
    st.recursive(
        SCALARS, lambda inner: st.lists(inner).map(tuple) | st.dictionaries(SCALARS, inner), max_leaves=8
    )
)
def test_any_value_survives(tmp_path, value):
    storage.save(value, tmp_path / "value")
    assert sw.load(tmp_path / "value") == value


@IN_ONE_FOLDER
@given(st.floats(0, 0.999), st.integers(0, 255))
def test_a_truncated_or_altered_file_never_gives_other_numbers(saved, place, flip):
    content = bytearray(saved.read_bytes())
    index = int(place * len(content))
    content[index] ^= flip
    damaged = saved.with_name("damaged")
    damaged.write_bytes(content if flip else content[:index])
    try:
        loaded = sw.load(damaged)
    except sw.InputError:
        return
    assert flip  # only a byte that the zip format ignores may go unnoticed
    assert np.array_equal(loaded.values, sw.load(saved).values)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"version": 99}, "format version 99.*Upgrade"),
        ({"version": 1, "result": {"record": ["Popen", {}]}}, "not hold a valid"),
        ({"version": 1, "result": {"array": ["O", [1], 0]}}, "not hold a valid"),
    ],
)
def test_newer_and_foreign_content_is_refused(tmp_path, document, message):
    with zipfile.ZipFile(tmp_path / "file", "w") as archive:
        archive.writestr("result.json", json.dumps(document))
        archive.writestr("arrays.bin", bytes(8))
    with pytest.raises(sw.InputError, match=message):
        sw.load(tmp_path / "file")


def test_a_failed_save_leaves_the_earlier_file(saved, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    e, before = sw.load(saved), saved.read_bytes()
    monkeypatch.setattr(zipfile.ZipFile, "writestr", full_disk)
    with pytest.raises(OSError, match="No space"):
        e.save(saved)
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [before]


def test_a_private_file_stays_private_when_replaced(tmp_path):
    (path := tmp_path / "result").touch(mode=0o600)
    storage.save((1, 2), path)
    assert sw.load(path) == (1, 2) and path.stat().st_mode & 0o777 == 0o600


def test_a_path_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    with pytest.raises(sw.InputError, match="it is a folder"):
        storage.save((), tmp_path)
    monkeypatch.setattr("os.access", lambda *_: False)  # permissions do not bind root
    with pytest.raises(sw.InputError, match="you may not write to the folder"):
        storage.save((), tmp_path / "result")


def test_a_file_of_format_version_two_opens(tmp_path):
    why, letters, plans, audit = results = sw.load(Path(__file__).with_name("lending_v2.surewhy"))
    assert {one.decision for one in (why.settings, letters, plans, audit)} == {sw.Decision(at_least=12)}
    assert np.allclose(why.values, [[-10.5, -2.5], [10.5, 2.5]]) and why.to_frame()["id"].tolist()[::2] == [
        "a",
        "b",
    ]
    assert [letter.texts for letter in letters] == [("Too few stars", "years = 2"), ()]
    assert plans[0].changes[0][0].bound == "at least"
    assert "Too few stars" in sw.report(results, tmp_path / "r.html").read_text("utf-8")


def test_every_other_kind_of_result_of_format_version_one_opens(tmp_path):
    plans, *audits, text, image, array = sw.load(Path(__file__).with_name("others_v1.surewhy"))
    assert (plans[0].status, len(audits), audits[0].verdict) == ("found", 6, "not_detected")
    assert (text[0].layout.spans[1][0], image[0].layout.segments.shape, array.values.sum()) == (4, (8, 8), 4)
    for result in (plans, *audits, text, image, array):
        assert len(result.to_frame())
        sw.report(result, tmp_path / "report.html")

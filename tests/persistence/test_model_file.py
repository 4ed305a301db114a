import json
import subprocess
import sys
import tracemalloc
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from bagwise import MiGraph, load_model, save_model
from bagwise.datasets import make_digit_bags
from bagwise.persistence import replace_model

BAGS, Y = make_digit_bags(12)


@pytest.fixture
def model():
    return MiGraph().fit(BAGS, Y)


@pytest.fixture
def saved(model, tmp_path):
    save_model(model, tmp_path / "m.bagwise")
    return tmp_path / "m.bagwise"


def rewrite_description(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    description = json.loads(members["model.json"])
    change(description)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"model.json": json.dumps(description)}).items():
            archive.writestr(name, content)


def test_plain_values_come_back_with_their_types(model, saved):
    model.kept_ = {1: (np.float32(2), -np.inf, None), "array": [True, b"x", "tuple"]}
    save_model(model, saved)
    assert repr(load_model(saved).kept_) == repr(model.kept_)


def test_a_pipeline_is_saved(model, saved):
    save_model(make_pipeline(model), saved)
    assert load_model(saved).predict(BAGS).tolist() == model.predict(BAGS).tolist()


def test_a_foreign_part_is_named_and_the_old_file_stays(model, saved):
    before = saved.read_bytes()
    model.extra_ = SVC()
    with pytest.raises(ValueError, match=r"model\.extra_, a SVC"):
        save_model(model, saved)
    assert saved.read_bytes() == before


def test_an_interrupted_write_leaves_the_old_file_and_no_litter(model, saved, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    before = saved.read_bytes()
    monkeypatch.setattr(np, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_model(model, saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_cut_flipped_and_foreign_files_are_refused(saved, tmp_path):
    whole = saved.read_bytes()
    middle = whole.index(b"\x93NUMPY") + 130
    np.savez(tmp_path / "other.npz", X=np.ones(3))
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for content in (b"", whole[:-40], b"bag,x\n", (tmp_path / "other.npz").read_bytes(), flipped):
        saved.write_bytes(content)
        with pytest.raises(ValueError, match=r"m\.bagwise is (not a bagwise model|damaged)"):
            load_model(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda description: description.update(format_version=99), "Upgrade bagwise"),
        (lambda description: description["model"].update({"class": "os.system"}), "damaged"),
    ],
)
def test_unknown_versions_and_classes_are_refused(saved, change, message):
    rewrite_description(saved, change)
    with pytest.raises(ValueError, match=message):
        load_model(saved)


def test_a_model_larger_than_memory_is_refused(saved, monkeypatch):
    monkeypatch.setenv("BAGWISE_MEMORY_GB", "0.000001")
    with pytest.raises(ValueError, match="GB of memory"):
        load_model(saved)


def test_a_flipped_bit_anywhere_is_refused_or_harmless(saved):
    model = MiGraph().fit(*make_digit_bags(60))  # arrays larger than a read buffer
    save_model(model, saved)
    whole, expected = saved.read_bytes(), model.class_scores(BAGS[:2])
    starts = [member.header_offset for member in zipfile.ZipFile(saved).infolist()]
    for at in {*(start + n for start in starts for n in range(0, 200, 3)), *range(-300, -1, 2)}:
        damaged = bytearray(whole)
        damaged[at] ^= 1 << at % 3
        saved.write_bytes(damaged)
        try:
            loaded = load_model(saved)
        except ValueError:
            continue
        np.testing.assert_array_equal(loaded.class_scores(BAGS[:2]), expected)


def states_in(entry):
    if isinstance(entry, dict):
        yield from [entry["state"]] if "state" in entry else []
        entry = list(entry.values())
    for item in entry if isinstance(entry, list) else ():
        yield from states_in(item)


@pytest.mark.parametrize("name", ["open-set", "pu", "migraph"])
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_model_with_any_field_missing_is_refused(name, saved_again, saved):
    saved.write_bytes((Path(__file__).parent / "saved" / f"{name}.bagwise").read_bytes())
    if saved_again:
        save_model(load_model(saved), saved)
    whole = saved.read_bytes()
    states = list(states_in(json.loads(zipfile.ZipFile(saved).read("model.json"))))
    # Format 1 left out the feature names of a model that had none.
    optional = () if saved_again else ("feature_names_in_",)
    for number, field in [
        (n, f) for n, state in enumerate(states) for f in state if f not in optional
    ]:
        saved.write_bytes(whole)
        rewrite_description(saved, lambda d, n=number, f=field: list(states_in(d))[n].pop(f))
        with pytest.raises(ValueError, match="damaged"):
            load_model(saved)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
@pytest.mark.parametrize("n_entries", [300_000, 4_000_000])
def test_a_small_file_of_much_json_is_refused_within_the_limit(
    method, n_entries, saved, monkeypatch
):
    with zipfile.ZipFile(saved, "w", method) as archive:
        archive.writestr("model.json", b"[" + b"{}," * n_entries + b"{}]")
    monkeypatch.setenv("BAGWISE_MEMORY_GB", "0.01")
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"not a bagwise model|GB of memory"):
        load_model(saved)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e7


@pytest.mark.parametrize("failing", ["numpy.save", "os.fsync", "shutil.copyfileobj"])
def test_a_failed_replacement_changes_neither_the_model_nor_its_copy(failing, saved, monkeypatch):
    def fail(*_, **__):
        raise OSError("No space left on device")

    first = saved.read_bytes()
    assert replace_model(MiGraph(C=3).fit(BAGS, Y), saved).read_bytes() == first
    before = {path: path.read_bytes() for path in saved.parent.iterdir()}
    monkeypatch.setattr(failing, fail)
    with pytest.raises(OSError, match="No space"):
        replace_model(MiGraph(C=5).fit(BAGS, Y), saved)
    assert {path: path.read_bytes() for path in saved.parent.iterdir()} == before


def test_the_draft_of_a_killed_writer_is_cleared_and_a_live_one_is_not(model, tmp_path):
    script = (
        "import sys; from bagwise._runtime.files import atomic_write\n"
        "with atomic_write(sys.argv[1]): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    start = partial(subprocess.Popen, [sys.executable, "-c", script, tmp_path / "other"], **pipes)
    (tmp_path / ".notes.part").touch()
    with start() as live, start() as killed:
        assert live.stdout.readline() == killed.stdout.readline() != b""
        killed.kill()
        killed.wait()
        save_model(model, tmp_path / "model")
        left = sorted(path.name.split(".")[-2] for path in tmp_path.glob(".*.part"))
        live.communicate(b"\n")
    assert left == [str(live.pid), "notes"]

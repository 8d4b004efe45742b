"""Models in and out, as users have them, and what is refused."""

import gzip
import json
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16
from safetensors import deserialize, safe_open
from safetensors.numpy import load_file, save_file

from tests.support.models import bell, round_trip, same_arrays, save_shards
from vqdesign import InputError, quantize_tensors, restore_tensors
from vqdesign.tensors import quantize, writers
from vqdesign.tensors.container import KEY
from vqdesign.tensors.model import Tensor

COPIED = {
    "h.2.bias": np.float32([np.nan, -0.0, -np.inf]),
    "positions": np.arange(6).reshape(2, 3),
    "flags": np.eye(3, dtype=bool),
    "steps": np.array(7.5, np.float16),
    "empty": np.empty((0, 4), np.float32),
    "hollow": np.empty((3, 0), np.float16),
}
MODEL = {"h.10.weight": bell(8, 40), "h.2.weight": bell(6, 50, dtype=np.float16), **COPIED}
PT = {"format": "pt", "é": "a\nb"}


def metadata_of(path):
    with safe_open(path, "numpy") as file:
        return file.metadata()


def small_bytes(model, **options):
    quantize_tensors(model, "small", 4, **options)
    return Path("small").read_bytes()


def test_the_bytes_depend_on_neither_shards_nor_container():
    save_file(MODEL, "one.safetensors")
    np.savez("plain.npz", **dict(reversed(MODEL.items())))
    np.savez_compressed("columns.npz", **{k: np.array(v, order="F") for k, v in MODEL.items()})
    Path("zipped.gz").write_bytes(gzip.compress(Path("one.safetensors").read_bytes()))
    models = "one.safetensors", "plain.npz", "columns.npz", "zipped.gz", save_shards(MODEL, 3), "."
    assert len(set(map(small_bytes, models))) == 1


@pytest.mark.parametrize("metadata", [None, PT])
def test_restore_gives_names_types_metadata_and_untouched_bytes(metadata):
    model = MODEL | {"brain": bell(5, dtype=bfloat16)}
    save_file(model, "model.safetensors", metadata)
    small_bytes("model.safetensors", exclude="h.2.*")
    restore_tensors("small", "again.safetensors")
    again = load_file("again.safetensors")
    assert metadata_of("again.safetensors") == metadata
    assert not np.array_equal(again["h.10.weight"], model["h.10.weight"])
    assert same_arrays(again, model | {"h.10.weight": again["h.10.weight"]})


def test_a_type_that_numpy_lacks_is_copied():
    eights = Tensor("F8_E4M3", (2, 3), 6, lambda: np.arange(6, dtype=np.uint8))
    with Path("model.safetensors").open("wb") as file:
        writers.write_safetensors(file, {"w": eights}, None)
    result = quantize_tensors("model.safetensors", "small", 4)
    assert result.bits_per_weight is None and "all are copied" in result.report()["notes"][0]
    restore_tensors("small", "again.safetensors")
    ((name, found),) = deserialize(Path("again.safetensors").read_bytes())
    assert (name, found) == ("w", {"dtype": "F8_E4M3", "shape": [2, 3], "data": bytes(range(6))})
    with pytest.raises(InputError, match=r"\.npz has no type F8_E4M3"):
        restore_tensors("small", "again.npz")


def test_npz_keeps_its_own_types_and_numbered_order():
    others = {
        "big": np.arange(3, dtype=">i4"),
        "complex": np.ones((2, 2), complex),
        "label": np.array("gpt"),
        "none": np.empty(0, "U2"),
        "table": np.ones(2, [("a", "u1"), ("b", "f8")]),
        "when": np.array(["2020-01-01"], "M8[D]"),
    }
    np.savez("model.npz", *[np.eye(2, dtype=">f4") * n for n in range(12)], **others)
    small_bytes("model.npz")
    restore_tensors("small", "again.npz")
    with np.load("model.npz") as model, np.load("again.npz") as again:
        assert same_arrays(model, again) and list(again)[:12] == list(model)[6:]
    with pytest.raises(InputError, match="safetensors has no type '>i4'"):
        restore_tensors("small", "again.safetensors")


def test_shards_come_back(monkeypatch):
    index = save_shards(MODEL, 3, PT)
    small_bytes(index)
    restore_tensors("small", "whole.safetensors")
    Path("to").mkdir()
    monkeypatch.setattr(writers, "_SHARD_BYTES", 700)
    for like in (None, index):
        _, *shards = restore_tensors("small", f"to/{index}", like=like).files
        written = json.loads(Path("to", index).read_text())
        found = {k: load_file(f"to/{file}")[k] for k, file in written["weight_map"].items()}
        assert same_arrays(found, load_file("whole.safetensors")) and len(shards) > 2
        assert written["metadata"] == {"total_size": sum(t.nbytes for t in MODEL.values())}
        assert all(metadata_of(shard) == PT for shard in shards)
    assert written["weight_map"] == json.loads(Path(index).read_text())["weight_map"]


def test_a_folder_with_both_shards_and_a_whole_model_is_refused():
    index = save_shards(MODEL, 2)
    save_file(MODEL, "model.safetensors")
    with pytest.raises(InputError, match="several models"):
        small_bytes(".")
    Path(index).write_text(json.dumps({"weight_map": dict.fromkeys(MODEL, "model.safetensors")}))
    assert small_bytes(".") == small_bytes("model.safetensors")


def test_patterns_choose_among_the_tensors_that_can_be_quantized():
    def chosen(**patterns):
        return {line["name"] for line in round_trip(MODEL, **patterns)[0].tensors}

    assert chosen() == chosen(include=["h.1*", "h.2.*"]) == {"h.10.weight", "h.2.weight"}
    assert chosen(include="h.?.*") == chosen(include="h.*", exclude=["*10*", "steps"])
    assert chosen(exclude="*10*") == {"h.2.weight"}


def test_a_stopped_run_resumes_and_a_changed_tensor_is_done_again(monkeypatch):
    model, fit, fitted = {f"w{n}": bell(8, 64, seed=n) for n in range(3)}, quantize.fit, []
    save_file(model, "model.safetensors")
    expected = small_bytes("model.safetensors")

    def stopping(*arguments):
        fitted.append(arguments[-1][-3:-1])
        if len(fitted) == 3:
            raise KeyboardInterrupt
        return fit(*arguments)

    monkeypatch.setattr(quantize, "fit", stopping)
    with pytest.raises(KeyboardInterrupt):
        quantize_tensors("model.safetensors", "stopped", 4, artifacts="saved")
    assert sorted(path.name for path in Path().iterdir()) == ["model.safetensors", "saved", "small"]
    assert small_bytes("model.safetensors", artifacts="saved") == expected
    save_file(model | {"w1": 2 * model["w1"]}, "model.safetensors")
    np.savez("importance.npz", w0=np.arange(64))
    small_bytes("model.safetensors", artifacts="saved", importance="importance.npz")
    assert fitted == ["w0", "w1", "w2", "w2", "w0", "w1"]


def test_memory_does_not_grow_with_the_number_of_tensors():
    def peak(count):
        save_file({f"w{n}": np.tri(300, dtype="f4") for n in range(count)}, "model.safetensors")
        tracemalloc.start()
        quantize_tensors("model.safetensors", "small", 8, exclude="w?", threads=1)
        restore_tensors("small", "again.safetensors", threads=1)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(40) < peak(11) + 1e6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": "weight"}, "include 'weight' matches no tensor; .* 'h.2.weight'"),
        ({"include": "*bias"}, "matches no floating-point tensor of two or more axes"),
        ({"exclude": ["h.*", "H.*"]}, r"exclude 'H\.\*' matches no tensor"),
        ({"bits": 17}, "bits must be from 1 to 16"),
        ({"bits": 2.5}, "bits must be a whole number"),
        ({"block": 8, "group": 1}, "give one of the two"),
        ({"block": 64, "dim": 3}, "multiple of dim"),
        ({"axis": 2}, r"'h.2.weight': has the shape \(6, 50\), so axis cannot be 2"),
        ({"axis": None}, "axis must be a whole number"),
        ({"bits": 16, "group": 1, "axis": 1, "dim": 2}, "tables would be larger"),
        ({"importance": {"w": [1]}}, "names none of the tensors"),
        ({"importance": {"h.2.weight": np.ones(6)}}, r"give \(50,\) for the input channels"),
        ({"importance": {"h.2.weight": 3 - np.arange(50)}}, r"'h.2.weight', at \[4\]: -1 is not"),
        ({"importance": {"h.2.weight": np.full(50, np.nan)}}, "nan is not"),
        ({"importance": {"h.2.weight": np.full(50, "a")}}, "save real numbers"),
    ],
)
def test_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        round_trip(MODEL, **options)
    assert not Path("small.safetensors").exists()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_nan_and_infinity_are_refused_with_their_place(dtype, bad):
    weight = bell(4, 5, 6, dtype=dtype)
    weight[2, 3, 1] = bad
    with pytest.raises(InputError, match=rf"tensor 'deep', at \[2, 3, 1\]: {bad} cannot"):
        round_trip(MODEL | {"deep": weight}, axis=1)
    assert not Path("small.safetensors").exists()


def test_pickles_are_refused(save):
    save("old.pt", pickle.dumps({"w": [1]}, 2))
    with zipfile.ZipFile("pytorch_model.bin", "w") as archive:
        archive.writestr("pytorch_model/data.pkl", pickle.dumps({}))
    save("renamed.safetensors.1", Path("pytorch_model.bin").read_bytes())
    save("bin.index.json", json.dumps({"weight_map": {"w": "pytorch_model.bin"}}))
    for model in ("old.pt", "renamed.safetensors.1", "bin.index.json", "."):
        with pytest.raises(InputError, match="is a pickled checkpoint, which is never loaded"):
            small_bytes(model)
    np.savez("objects.npz", state={"w": 1})
    with pytest.raises(InputError, match="'state': holds pickled objects"):
        small_bytes("objects.npz")


def test_broken_models_are_refused(save):
    index = save_shards(MODEL, 2)
    np.savez("whole.npz", **MODEL)
    save_file({"w": bell(2, 2), "w:scales": bell(2)}, "clash")
    save_file(MODEL, "all")
    small_bytes(index)

    def indexed(name, **places):
        return save(f"{name}.json", json.dumps({"weight_map": places}))

    for model, message in {
        save("cut", Path("part-0.safetensors").read_bytes()[:-1]): "damaged or cut short",
        save("cut.npz", Path("whole.npz").read_bytes()[:-30]): "damaged or cut short",
        save("lfs", "version https://git-lfs.github.com/spec/v1\n"): "git lfs pull",
        save("rows.csv", "1,2\n"): "is not safetensors",
        save("config.json", "{}"): "has no weight_map",
        indexed("absent", w="gone.safetensors"): "gone.safetensors: cannot be read",
        indexed("lost", w="part-0.safetensors"): "'w' is not in part-0",
        indexed("outside", w="../w.safetensors"): "must be a file beside the index",
        indexed("twice", flags="all", steps="part-1.safetensors"): "in another shard too",
        "clash": "'w:scales': a code needs that name",
        "small": "is quantized already",
    }.items():
        with pytest.raises(InputError, match=message):
            quantize_tensors(model, "unwritten", 4)
    with pytest.raises(InputError, match="would overwrite the input"):
        quantize_tensors(index, "part-1.safetensors", 4)
    for file, output, like, message in [
        ("all", "again", None, "has no codes"),
        ("small", "again.pt", None, r"name the model \.safetensors"),
        ("small", "again.safetensors", index, "name an index"),
        ("small", "a.safetensors.index.json", "lost.json", "another model's index"),
        ("small", index, index, "would overwrite the input"),
    ]:
        with pytest.raises(InputError, match=message):
            restore_tensors(file, output, like=like)


@pytest.mark.parametrize(
    ("old", "new", "parts", "message"),
    [
        ('"version":1', '"version":2', {}, "version 2 of the format.*upgrade"),
        ('"bits":4', '"bits":3', {}, "wrong indices"),
        ('"axis":0', '"axis":2', {}, "is damaged"),
        ('"block":64', '"block":null', {}, "wrong sizes"),
        ('"F32"', '"I32"', {}, "wrong type"),
        ("{", "[", {}, "is damaged"),
        ("", "", {"w:scales": np.ones(1, "f2")}, "wrong scales"),
        ("", "", {"w:tables": np.full((1, 16, 1), np.nan)}, "wrong values"),
        ("", "", {"w:mask": np.ones(16, "u1"), "w:masked": np.ones(2)}, "is damaged"),
    ],
)
def test_a_damaged_quantized_file_is_refused(old, new, parts, message):
    round_trip({"w": bell(2, 64)})
    about = metadata_of("small.safetensors")[KEY].replace(old, new)
    save_file(load_file("small.safetensors") | parts, "damaged", {KEY: about})
    with pytest.raises(InputError, match=message):
        restore_tensors("damaged", "unwritten.safetensors")
    assert not Path("unwritten.safetensors").exists()


def test_the_commands(run):
    index = save_shards(MODEL | {f"w{n}": np.eye(3) for n in range(12)}, 2)
    np.savez("importance.npz", **{"h.2.weight": np.arange(50)})
    command = "tensors", "quantize", index, "--bits", 4, "--importance", "importance.npz"
    done = run(*command, "-o", "out", "--report", "-", "--artifacts", "saved")
    report = json.loads(done.stdout)
    worst = report["tensors"][0]
    assert f"{worst['name']!r}: SNR {worst['snr_db']:.2f} dB" in done.stderr.splitlines()[1]
    assert "'w0': no error" in done.stderr and "and 2 more" in done.stderr
    assert "has no weights for 'h.10.weight'" in report["notes"][0]
    assert Path("out").read_bytes() == small_bytes(index, importance="importance.npz")
    piped = run(*command, "-o", "-", "-q").stdout_bytes
    run("tensors", "restore", "-", "-o", "again.safetensors", stdin=piped)
    assert same_arrays(load_file("again.safetensors") | COPIED, load_file("again.safetensors"))
    assert "--include 'x' matches no" in run(*command, "--include", "x", "-o", "o", status=1).stderr
    refused = run(*command, "-o", "o", "--report", "part-0.safetensors", status=1)
    assert "would overwrite the input" in refused.stderr

"""Write stored/VERSION: one small file of each kind that users keep, and what each gives.

Run this once for each release, as `python -m tests.release.write_stored`. For an earlier release,
run it in that release's checkout, with this one in PYTHONPATH. Never write a folder again.
"""

import json
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

import vqdesign
from tests.release.cases import MIXTURE
from tests.release.commands import answer, run, write_inputs
from tests.release.data import blobs, weights, whole
from vqdesign.streaming import prove

PLAIN = [f"plain.{end}" for end in ("csv", "tsv", "txt", "csv.gz", "npy", "h5")]
CODES = {
    **dict.fromkeys(PLAIN, ""),
    "product.h5": "--split 2",
    "product-unequal.h5": "--split 1,3",
    "residual.h5": "--residual 2",
    "beam.h5": "--residual 3 --beam 4",
    "product-residual.h5": "--split 2 --residual 2 --beam 2",
    "column-weights.h5": "--column-weights 1,9,0.5,3",
    "product-column-weights.h5": "--split 2 --column-weights 1,9,0.5,3",
    "step.h5": "--step 1",
    "step.csv": "--step 1",
}
EXPORTS = {  # the arguments of `export`, and those that name its files as a code
    "plain.h5 -o sptk3.f32": "--codebook sptk3.f32",
    "plain.h5 -o sptk4.f64": "--codebook sptk4.f64",
    "plain.h5 --format codec2 -o codec2.txt": "--codebook codec2.txt",
    "residual.h5 --format codec2 -o stage.txt": "--codebook stage-1.txt --codebook stage-2.txt",
    "product.h5 -o part.npy": "--codebook part-1.npy --codebook part-2.npy",
    **{f"{k}.h5 -o {k}.faiss": f"--codebook {k}.faiss" for k in ("plain", "product", "beam")},
}
STREAMS = {
    **dict.fromkeys([f"indices.{end}" for end in ("csv", "tsv", "csv.gz", "npy", "h5", "i32")], ""),
    "int32.bin": "--format int32",
    **{
        f"packed-{order}.{end}": f"--format packed-{order}"
        for order in ("lsb", "msb")
        for end in ("bin", "npy", "h5")
    },
}
LATER_CODES = {  # since 0.3.0: the input, and how to design for it
    "cosine": ("wide.npy", "-k 8 --cosine"),
    "coarse": ("wide.npy", "-k 4 --split 2 --coarse 3"),
    "rotated": ("wide.npy", "-k 4 --split 3 --rotate"),
    "trellis": ("wide.npy", "--bits 30 --trellis 8"),
    "rate-levels": ("rows.csv --columns a", "--rate 2"),
    "rate-vectors": ("wide.npy --columns 1,2", "--rate 4"),
    "rate-capped": ("wide.npy", "--rate 2 -k 6"),
    "rate-trellis": ("wide.npy", "--rate 20 --trellis 8 --rotate"),
    "picture": ("picture.png", "-k 8 --block 2x3"),
}
NETWORKS = {  # the scenario, and the options of each decoder to try
    "multiresolution": ("multiresolution -k 2,3", ["", "--layers 1"]),
    "descriptions": ("descriptions -k 2,3 --loss 0.1", ["", "--lost 1"]),
    "side-numbers": ("side-info -k 3 --side d --side-levels 2", ["--side rows.csv"]),
    "side-labels": ("side-info -k 3 --side kind", ["--side labelled.csv"]),
    "broadcast": ("broadcast --spec broadcast.json", ["--receiver near", "--receiver far"]),
    "channel": ("channel -k 6 --ber 0.05 --gray", [""]),
    "channel-matrix": ("channel -k 2 --matrix erasures.csv", [""]),
    "channel-side": ("channel -k 4 --ber 0.02 --side d --side-levels 2", ["--side rows.csv"]),
    "remote": ("remote -k 4 --target d", [""]),
}
PROOFS = {  # the input, and how to design for it
    "scalar": ("rows.csv --columns a", "-k 4 --epsilon 0.001"),
    "boxes": ("rows.csv --columns a,b", "-k 4 --epsilon 0.01"),
    "branch": ("pentagons.npy", "-k 5 --epsilon 0.001"),
    "pairs": ("wide.npy", "-k 12 --epsilon 0.3"),
    "spectral": ("wide.npy", "-k 2 --epsilon 2"),
    "spread": ("rows.csv", "-k 1 --epsilon 0.01"),
    "zero": ("pentagons.npy", "-k 10 --epsilon 0.01"),
    "product": ("rows.csv", "-k 3 --split 1,3 --epsilon 0.05"),
    "weights": ("weighted.csv --weights weight", "-k 3 --epsilon 0.05"),
    "column-weights": ("rows.csv", "-k 3 --column-weights 1,9,0.5,3 --epsilon 0.05"),
    "grid": ("long2.npy", "-k 3 --epsilon 0.5"),
    "groups": ("long6.npy", "-k 4 --epsilon 0.5 --effort fast"),
    "variance": ("long2.npy", "-k 1 --epsilon 0.01"),
    "streamed-product": ("long2.npy", "-k 2 --split 2 --epsilon 0.5"),
    "source": ("--source laplacian", "-k 3 --epsilon 0.05"),
    "source-product": ("--source gaussian --dim 2", "-k 2 --split 2 --epsilon 0.05"),
    "mixture": ("--source mixture:covariances.json", "-k 2 --epsilon 0.5"),
}
LATER_PROOFS = {  # since 0.3.0
    "lattice": ("cloud6.npy", "-k 8 --epsilon 0.15 --effort fast"),
    "moments": ("cloud20.npy", "-k 8 --epsilon 0.16 --effort fast"),
    "cosine": ("wide.npy", "-k 3 --cosine --epsilon 0.5"),
    "rotated": ("wide.npy", "-k 4 --split 3 --rotate --epsilon 0.5"),
    "cosine-rotated": ("wide.npy", "-k 4 --split 3 --rotate --cosine --epsilon 0.5"),
}
MIXTURES = {
    "covariances": MIXTURE,
    "variances": {"version": 1, "means": [[0, 0], [3, 1]], "variances": [[1, 2], [0.5, 0.25]]},
    "components": {
        "components": [
            {"weight": 0.25, "mean": [1, 2], "variance": 2},
            {"weight": 0.75, "mean": [0, -1], "variance": 0.5},
        ]
    },
}
BROADCAST = {
    "sources": {"left": ["a", 2], "right": ["3-4"]},
    "parts": {"common": 3, "extra": 2},
    "receivers": {
        "near": {"receives": ["common", "extra"], "wants": ["left", "right"]},
        "far": {"receives": ["common"], "wants": ["left"], "weight": 3},
    },
}


def write_sources():
    rows = blobs(60, 4)
    for name, header, table in (
        ("rows", "a,b,c,d", rows.tolist()),
        ("weighted", "a,b,weight", np.column_stack([rows[:, :2], weights(60)]).tolist()),
        (
            "labelled",
            "a,b,kind",
            zip(*rows.T[:2], np.where(whole(60, 2, 3), "u", "v"), strict=True),
        ),
    ):
        lines = [header, *(",".join(map(str, row)) for row in table)]
        Path(f"{name}.csv").write_text("\n".join(lines) + "\n")
    vqdesign.read_picture(whole((11, 13, 3), 256, 1).astype(np.uint8)).save("picture.png")
    Path("erasures.csv").write_text("0.9,0,0.1\n0,0.8,0.2\n")
    Path("points.csv").write_text("0.5,0.25\n2.5,1.5\n-1.5,0.75\n")
    for name, spec in {**MIXTURES, "broadcast": BROADCAST}.items():
        Path(f"{name}.json").write_text(json.dumps(spec) + "\n")


def write_files():
    """Write every file, and yield the commands that read them."""
    for file, options in CODES.items():
        run(f"design rows.csv -k 8 {options} -o {file}")
        yield from coding("rows.csv", f"--codebook {file}", file, [""])
    for export, code in EXPORTS.items():
        run(f"export {export}")
        yield from coding("rows.csv", code, export.split()[-1], ["--dim 4"])
    for name, (rows, options) in LATER_CODES.items():
        run(f"design {rows} {options} -o {name}.h5")
        yield from coding(rows, f"--codebook {name}.h5", name, [""])
    for file, layout in STREAMS.items():
        run(f"encode rows.csv --codebook beam.h5 {layout} -o {file}")
        yield f"decode {file} --codebook beam.h5 {layout}"
        if file.endswith(".bin"):
            yield f"encode rows.csv --codebook beam.h5 {layout}"
    for name, (scenario, decoders) in NETWORKS.items():
        rows = "labelled.csv" if name == "side-labels" else "rows.csv"
        run(f"network {scenario} {rows} --epsilon 1 -o {name}.h5 --certificate {name}.vqc")
        yield from coding(rows, f"--codebook {name}.h5", name, decoders)
        yield f"verify {rows} --certificate {name}.vqc"
    noisy = "--epsilon 0.1 -o noisy.h5 --certificate noisy.vqc"
    run(f"network remote --source gaussian -k 3 --noise 0.5 {noisy}")
    yield "evaluate --source gaussian --codebook noisy.h5"
    yield "verify --source gaussian --certificate noisy.vqc"
    for name, (data, options) in (PROOFS | LATER_PROOFS).items():
        run(f"design {data} {options} -o unkept.h5 --certificate {name}.vqc")
        yield f"verify {data} --certificate {name}.vqc"
    with patch.object(prove, "MOST_BYTES", 1):  # a full certificate guides the other rows
        run("design long6.npy -k 4 --epsilon 0.5 -o unkept.h5 --certificate guided.vqc")
    yield "verify long6.npy --certificate guided.vqc"
    Path("unkept.h5").unlink()
    # A certificate is tied to its code's file too.
    run("certify rows.csv --codebook product.h5 --epsilon 0.5 --certificate tied.vqc")
    yield "verify rows.csv --certificate tied.vqc --codebook product.h5"
    for name in MIXTURES:
        yield f"evaluate --source mixture:{name}.json --codebook points.csv"
    yield "network broadcast rows.csv --spec broadcast.json"


def coding(rows, code, name, decoders):
    run(f"encode {rows} {code} -o {name}.indices.csv")
    yield f"encode {rows} {code}"
    yield f"evaluate {rows} {code}"
    run(f"encode {rows} {code} -o {name}.vqz")
    yield f"decode {name}.vqz {code} {decoders[0]}".strip()
    for options in decoders:
        yield f"decode {name}.indices.csv {code} {options}".strip()


def main():
    folder = Path(__file__).resolve().with_name("stored") / vqdesign.__version__
    with TemporaryDirectory() as scratch, chdir(scratch):
        write_inputs()
        unstored = {path.name for path in Path().iterdir()}
        write_sources()
        lines = [f'"{command}": {json.dumps(answer(command))}' for command in write_files()]
        Path("answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
        shutil.copytree(scratch, folder, ignore=lambda *_: unstored)


if __name__ == "__main__":
    main()

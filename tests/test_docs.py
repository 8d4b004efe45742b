"""The manual agrees with the product: its commands run, and its options and links exist."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import click
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from safetensors.numpy import save_file

import vqdesign
from man.generate import walk
from vqdesign.cli.main import cli

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
GUIDES = dict(part.split("\n", 1) for part in PAGES["docs/guides.md"].split("\n## ")[1:])
COMMANDS = dict(walk(cli))
SPEECH = Path("/usr/share/asterisk/sounds/en_US_f_Allison")
TOOLS = {
    "gcc": shutil.which("gcc"),
    "/sptk/": Path("/usr/libexec/sptk/bin").exists(),
    "speech/": SPEECH.exists(),
    ".faiss": find_spec("faiss"),
}
# Blocks that install, measure, or need Slurm itself.
NOT_RUN = re.compile(r"^(make|pip|sbatch) |-m benchmarks", re.MULTILINE)
TESTED_APART = (
    "docs/tensors.md",
    "docs/guides.md",
    "docs/cluster.md",
    "docs/performance.md",
    "docs/reference.md",
)


def blocks(text):
    return re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def run_blocks(shown, folder):
    """Run them in one shell, by the install that VQDESIGN_PYTHON has or else by this source."""
    wanted = [(language, code) for language, code in shown if not NOT_RUN.search(code)]
    for mark, found in TOOLS.items():
        if not found and any(mark in code for _, code in wanted):
            pytest.skip(f"nothing is installed for {mark}")
    python = f"env PYTHONPATH={shlex.quote(str(ROOT))} {shlex.quote(sys.executable)}"
    python = os.getenv("VQDESIGN_PYTHON", python)
    (folder / "bin").mkdir(exist_ok=True)
    for name, program in {
        "vqdesign": f"{python} -m vqdesign",
        "dask": f"{python} -m dask",
        "python": python,
    }.items():
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {program} "$@"')
        (folder / "bin" / name).chmod(0o755)
    forms = {
        "sh": "{}",
        "python": python + " <<'END'\n{}END\n",
        "c": "cat > main.c <<'END'\n{}END\n",
    }
    wanted = [(language, code) for language, code in wanted if language in forms]
    assert any("vqdesign" in code for _, code in wanted), "there is nothing to run"
    script = "".join(forms[language].format(code) for language, code in wanted)
    command = ["bash", "-exo", "pipefail", "-c", f'PATH="$PWD/bin:$PATH"\n{script}']
    with (folder / "shell.log").open("wb") as log:
        shell = subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=log, start_new_session=True
        )
    try:
        status = shell.wait(timeout=900)
    finally:
        with suppress(ProcessLookupError):  # whatever it left in the background
            os.killpg(shell.pid, signal.SIGKILL)
    assert status == 0, (folder / "shell.log").read_text(errors="replace")[-2000:]


@pytest.fixture
def own_files(tmp_path):
    """A folder of stand-ins for the files that the manual takes its reader to have."""
    samples = ROOT / "sample_data"
    images = Path(find_spec("sklearn").origin).with_name("datasets") / "images"
    shutil.copy(images / "china.jpg", tmp_path / "photo.jpg")
    (tmp_path / "photos").mkdir()
    with Image.open(images / "flower.jpg") as flower:
        flower.crop((90, 60, 341, 270)).save(tmp_path / "photos/left.png")
        flower.crop((340, 150, 600, 381)).save(tmp_path / "photos/right.jpg")
    for name in ("train.csv", "vectors.csv"):
        shutil.copy(samples / "colours.csv", tmp_path / name)
    shutil.copy(samples / "blocks.h5", tmp_path / "train.h5")
    with h5py.File(samples / "blocks.h5") as file:
        np.save(tmp_path / "embeddings.npy", file["train"][:].reshape(-1, 64) / np.float32(255))
    vectors = np.random.default_rng(0).normal(size=(3000, 32)).astype(np.float32)
    items = {"id": [f"item-{row}" for row in range(3000)], "embedding": list(vectors)}
    pq.write_table(pa.table(items), tmp_path / "items.parquet")
    save_file({"layer.weight": vectors.reshape(-1, 128)}, tmp_path / "model.safetensors")
    (tmp_path / "speech").mkdir()
    for path in sorted(SPEECH.glob("agent-*.wav")):
        shutil.copy(path, tmp_path / "speech")
    return tmp_path


@pytest.mark.parametrize("title", GUIDES)
def test_a_guide_runs(title, own_files):
    assert blocks(GUIDES[title]) and not any(NOT_RUN.search(c) for _, c in blocks(GUIDES[title]))
    run_blocks(blocks(GUIDES[title]), own_files)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(PAGES[p]) and p not in TESTED_APART])
def test_a_page_runs(page, own_files):
    (own_files / "sample_data").symlink_to(ROOT / "sample_data")
    run_blocks(blocks(PAGES[page]), own_files)


def test_the_tensors_page_runs(tmp_path):
    """Its guide is left out, since that needs PyTorch and downloads a model."""
    pytest.importorskip("coremltools")
    offline, guides = re.subn(r"(?ms)^## Guide.*?(?=^## )", "", PAGES["docs/tensors.md"])
    assert guides == 1
    run_blocks(blocks(offline), tmp_path)


def test_a_page_with_nothing_to_run_fails(tmp_path):
    with pytest.raises(AssertionError, match="nothing to run"):
        run_blocks([("sh", "pip install vqdesign\n"), ("json", '"vqdesign"\n')], tmp_path)


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_the_make_targets_in_the_manual_exist():
    """These are all of performance.md's commands. They take too long to run."""
    texts = [code for page in PAGES.values() for _, code in blocks(page)]
    shown = re.findall(r"^make .*", "".join(texts), re.MULTILINE)
    assert set(shown) >= {
        line for _, code in blocks(PAGES["docs/performance.md"]) for line in code.splitlines()
    }
    for line in shown:
        command = [*shlex.split(line, comments=True), "--dry-run"]
        subprocess.run(command, cwd=ROOT, check=True, capture_output=True)


def test_the_cluster_page_runs(tmp_path):
    """On Dask clusters that listen on 127.0.0.1, with stand-ins for what Slurm provides."""
    pytest.importorskip("distributed")
    for name in ("shards", "reduced"):
        (tmp_path / name).mkdir()
    rows = np.random.default_rng(0).normal(size=(2, 1000, 3))
    for number, shard in enumerate(rows):
        with h5py.File(tmp_path / f"shards/{number}.h5", "w") as file:
            file["train"] = shard
    expected = vqdesign.design(rows.reshape(-1, 3), 256).codebook

    def designed(*shown):
        run_blocks(shown, tmp_path)
        with h5py.File(tmp_path / "codebook.h5") as file:
            codebook = file["codebook"][:]
        (tmp_path / "codebook.h5").unlink()
        shutil.rmtree(tmp_path / "saved", ignore_errors=True)
        return codebook

    first, _, python, dask, node, slurm_dask, reduce, join, _submit = blocks(
        PAGES["docs/cluster.md"]
    )
    # A busy test machine can take longer to start a scheduler than the command waits for one.
    start, design = re.split(r"(?m)^(?=vqdesign)", dask[1])
    wait = "until [ -s scheduler.json ]; do kill -0 %1; sleep 0.2; done\n"
    assert np.array_equal(designed(("sh", start + wait + design), first, python), expected)
    assert np.array_equal(designed(node), expected)
    slurm = 'SLURM_JOB_ID=7; hostname() { echo 127.0.0.1; }; srun() { "$@" --host 127.0.0.1; }\n'
    assert np.array_equal(designed(("sh", slurm), slurm_dask), expected)
    array = [("sh", f"SLURM_ARRAY_TASK_ID={number}\n{reduce[1]}") for number in range(2)]
    assert designed(*array, join).shape == expected.shape


def test_every_command_in_the_manual_and_the_help_parses():
    texts = [code for page in PAGES.values() for kind, code in blocks(page) if kind == "sh"]
    texts += [command.help for command in COMMANDS.values()]
    shown = re.findall(
        r"(?:^|\| ) *(vqdesign [^|<>#\n]+)", "\n".join(texts).replace("\\\n", ""), re.M
    )
    assert len(shown) > 50
    for words in map(shlex.split, shown):
        path = max((p for p in COMMANDS if p == tuple(words[: len(p)])), key=len)
        assert not isinstance(COMMANDS[path], click.Group), words
        COMMANDS[path].make_context(" ".join(words), words[len(path) :])


@pytest.mark.parametrize("page", PAGES)
def test_the_options_that_a_page_names_exist(page):
    known = {
        flag for c in COMMANDS.values() for p in c.params for flag in p.opts + p.secondary_opts
    }
    scripts = [*ROOT.glob("benchmarks/**/*.py"), *ROOT.glob("tests/release/*.py")]
    sources = "".join(path.read_text(encoding="utf-8") for path in scripts)
    known |= {"--help", *re.findall(r'add_argument\(\s*"(--[\w-]+)', sources)}
    known |= {word for _, code in blocks(PAGES[page]) for word in code.split()}  # other programs'
    prose = re.sub(r"^```.*?^```$", "", PAGES[page], flags=re.MULTILINE | re.DOTALL)
    named = re.findall(r"(?<![\w-])--[a-z][\w-]*", " ".join(re.findall(r"`([^`]+)`", prose)))
    assert not set(named) - known


@pytest.mark.parametrize("page", PAGES)
def test_the_links_of_a_page_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([^)\s]*)\)", PAGES[page]):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_python_page_lists_every_public_name():
    listed = re.findall(r"`(?:vqdesign\.)?(\w+)`", PAGES["docs/python.md"])
    assert not set(vqdesign.__all__) - set(listed)


def test_the_readme_links_every_page():
    assert not [page for page in PAGES if page != "README.md" and page not in PAGES["README.md"]]


def test_the_glossary_is_a_table_that_defines_each_term_once():
    _, rows = PAGES["docs/glossary.md"].split("| term | meaning |\n|---|---|\n")
    terms = [row.split("|")[1].strip().lower() for row in rows.splitlines()]
    assert len(set(terms)) == len(terms)

"""Workarounds for the defaults of ONNX Runtime, OpenMP and HanLP."""

import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import aspectgraph
from aspectgraph.errors import UserError
from aspectgraph.settings import PosSettings
from aspectgraph.text import pos_tagging

PROJECT_DIRECTORY = Path(__file__).parents[1]
SHIPPED_TAGGER_DIRECTORY = Path(pos_tagging.__file__).parent / "hanlp/compact-v1/tagger"
# This process has already set some of these variables, and must not pass them on.
CLEARED_PREFIXES = ("ORT_", "XDG_", "GOMP_", "KMP_", "OMP_WAIT_POLICY")
# Exits as soon as torch is about to be imported, and prints the spin count at that time.
TORCH_IMPORT_HOOK = """
import os, sys
class TorchImportHook:
    def find_spec(self, name, *_):
        if name == "torch":
            print(os.environ.get("GOMP_SPINCOUNT"), flush=True)
            os._exit(0)
sys.meta_path.insert(0, TorchImportHook())
"""


def run_python(code, **extra_environment):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(CLEARED_PREFIXES)
    }
    return subprocess.run(
        [sys.executable, "-c", code],
        env=environment | extra_environment,
        cwd=PROJECT_DIRECTORY,
        capture_output=True,
        text=True,
        check=True,
    )


@pytest.mark.parametrize(
    "code",
    [
        "import aspectgraph; aspectgraph.Analyzer.load().predict(['快递太慢'])",
        pytest.param("import aspectgraph.export.quantization", marks=pytest.mark.slow),
    ],
)
def test_onnx_runtime_writes_no_telemetry_files(tmp_path, code):
    run_python(code, HOME=str(tmp_path))

    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    "code",
    [
        "import aspectgraph, torch",
        "import aspectgraph.training.pipeline",
        "import aspectgraph.training.distillation",
        *(
            f"import runpy; sys.path.insert(0, 'stages'); runpy.run_path('stages/{stage}.py')"
            for stage in ("encode", "splice", "train", "search")
        ),
        "from aspectgraph.settings import PosSettings\n"
        "from aspectgraph.text.pos_tagging import Tagger\n"
        "Tagger(PosSettings())",
    ],
)
def test_spin_wait_is_limited_before_torch_is_imported(code):
    assert run_python(TORCH_IMPORT_HOOK + code).stdout.strip().isdigit()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only GNU OpenMP reports its spin count")
def test_openmp_runtime_reports_limited_spin_count():
    process = run_python("import aspectgraph.models.masks", OMP_DISPLAY_ENV="verbose")

    assert 0 < int(re.search(r"GOMP_SPINCOUNT = '(\d+)'", process.stderr)[1]) <= 10_000


@pytest.mark.parametrize(
    ("environment", "expected_names"),
    [
        ({}, {"GOMP_SPINCOUNT", "KMP_BLOCKTIME"}),
        ({"OMP_WAIT_POLICY": "active"}, {"OMP_WAIT_POLICY"}),
        ({"GOMP_SPINCOUNT": "7"}, {"GOMP_SPINCOUNT"}),
    ],
)
def test_import_keeps_existing_wait_policy(monkeypatch, environment, expected_names):
    monkeypatch.setattr(os, "environ", dict(environment))

    importlib.reload(aspectgraph)

    assert os.environ.keys() == {"ORT_DISABLE_TELEMETRY", *expected_names}
    assert environment.items() <= os.environ.items()


@pytest.mark.parametrize(
    ("file_name", "expected_cause"), [("model.pt", "zip archive"), ("vocabs.json", "line")]
)
def test_truncated_hanlp_file_reports_root_cause(tmp_path, capfd, file_name, expected_cause):
    directory = shutil.copytree(SHIPPED_TAGGER_DIRECTORY, tmp_path / "tagger")
    content = (directory / file_name).read_bytes()
    (directory / file_name).write_bytes(content[: len(content) // 2])

    with pytest.raises(UserError, match=f"pos.tagger: HanLP cannot load .*: .*{expected_cause}"):
        pos_tagging.Tagger(PosSettings(tagger=str(directory)))

    assert "Failed to load" not in capfd.readouterr().err

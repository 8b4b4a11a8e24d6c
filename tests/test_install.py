"""The package as a whole: what its modules import, and how it runs once installed."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

PROJECT_ROOT = Path(__file__).parents[1]
PREDICTION_PACKAGES = [
    "text",
    "data",
    "inference",
    "evaluation",
    "analysis",
    "report",
    "server",
    "cli",
]
# Imports every module of the packages in its arguments, and prints the names of all loaded modules.
IMPORT_PACKAGES_CODE = """
import importlib, json, pkgutil, sys
for name in sys.argv[1:]:
    package = importlib.import_module(f"aspectgraph.{name}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
print(json.dumps(list(sys.modules)))
"""
# Runs the command line as if the comma-separated modules in its first argument were not installed.
RUN_WITHOUT_MODULES_CODE = """
import sys
sys.modules.update(dict.fromkeys(sys.argv.pop(1).split(",")))
from aspectgraph.cli import main
main()
"""
# The top-level modules of the extras `train` and `serve`.
EXTRA_MODULES = [
    *("hanlp", "onnx", "optuna", "scipy", "sklearn", "sqlalchemy", "torch"),
    *("transformers", "fastapi", "uvicorn"),
]
FORMAT_1_DIRECTORY = PROJECT_ROOT / "tests/fixtures/format1"
COMMAND_TIMEOUT_SECONDS = 1800  # installing torch takes minutes
MAX_BASE_INSTALL_BYTES = 600 * 10**6
REVIEW = "价格实惠，快递太慢"
LABELLED_CSV = f"text,价格,物流\n{REVIEW},1,-1\n"


class VirtualEnvironment:
    """A virtual environment in `directory`/venv, whose commands run in `directory`."""

    def __init__(self, directory):
        self.directory = directory
        self.path = directory / "venv"

    def run_command(self, command, expect_error=False):
        """Run one of the environment's executables. Return stdout, or stderr if `expect_error`."""
        executable, *arguments = shlex.split(command)
        environment = os.environ | {"ASPECTGRAPH_DOWNLOADS": str(self.directory / "cache")}
        environment.pop("PYTHONPATH", None)
        process = subprocess.run(
            [self.path / "bin" / executable, *arguments],
            cwd=self.directory,
            env=environment,
            text=True,
            capture_output=True,
            timeout=COMMAND_TIMEOUT_SECONDS,
        )
        assert (process.returncode != 0) == expect_error, process.stdout + process.stderr
        return process.stderr if expect_error else process.stdout


@contextmanager
def install_package(package_url, extras=()):
    """Yield a new environment with the package. It is deleted on exit, because torch is large."""
    with tempfile.TemporaryDirectory() as directory:
        environment = VirtualEnvironment(Path(directory))
        subprocess.check_call([sys.executable, "-m", "venv", environment.path])
        name = f"aspectgraph[{','.join(extras)}]" if extras else "aspectgraph"
        environment.run_command(f"pip install {shlex.quote(f'{name} @ {package_url}')}")
        yield environment


@pytest.fixture(scope="module")
def wheel_url(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", PROJECT_ROOT]
    subprocess.check_call(command, cwd=directory)
    (wheel_path,) = directory.glob("*.whl")
    return wheel_path.as_uri()


@pytest.fixture(scope="module", params=["wheel", "git"])
def base_environment(request, wheel_url):
    """The base install, from a wheel of the working tree or from the repository's last commit."""
    package_url = wheel_url if request.param == "wheel" else f"git+{PROJECT_ROOT.as_uri()}"
    with install_package(package_url) as environment:
        yield environment


@pytest.fixture
def run_without_modules(tmp_path):
    """A function that runs a command without the given modules, and returns the process.

    STORED stands for the directory of the stored format 1 models.
    """
    (tmp_path / "in.csv").write_text(LABELLED_CSV)

    def run(module_names, command):
        arguments = shlex.split(command.replace("STORED", shlex.quote(str(FORMAT_1_DIRECTORY))))
        return subprocess.run(
            [sys.executable, "-c", RUN_WITHOUT_MODULES_CODE, ",".join(module_names), *arguments],
            cwd=tmp_path,
            text=True,
            capture_output=True,
            timeout=COMMAND_TIMEOUT_SECONDS,
        )

    return run


def assert_is_install_message(stderr, extra_name):
    assert re.fullmatch(rf"error: .+ requires .+ pip install '\.\[{extra_name}\]'\n", stderr), (
        stderr
    )


def test_prediction_packages_import_neither_torch_nor_training():
    command = [sys.executable, "-c", IMPORT_PACKAGES_CODE, *PREDICTION_PACKAGES]

    loaded_modules = json.loads(subprocess.check_output(command, text=True))

    assert "aspectgraph.analysis.ray_prediction" in loaded_modules  # submodules were imported
    assert "torch" not in loaded_modules
    assert "aspectgraph.training" not in loaded_modules


@pytest.mark.parametrize(
    ("module_name", "command", "extra_name"),
    [
        ("torch", "train citrus -o out", "train"),
        ("torch", "distill in.csv -m STORED/category -o out", "train"),
        ("torch", "export -m STORED/student -o out", "train"),
        ("torch", "predict --text 甜 -m STORED/student --engine float32", "train"),
        ("torch", "predict --text 甜 -m STORED/ian --aspects 物流", "train"),
        ("hanlp", "predict --text 甜 -m STORED/category --engine onnx", "train"),
        ("fastapi", "serve -m STORED/student --port 0", "serve"),
    ],
)
def test_missing_module_prints_one_line_with_install_command(
    run_without_modules, tmp_path, module_name, command, extra_name
):
    process = run_without_modules([module_name], command)

    assert process.returncode == 1
    assert_is_install_message(process.stderr, extra_name)
    assert f"requires {module_name}" in process.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize(
    "command", ["predict in.csv -o out.xlsx", "evaluate in.csv", "report in.csv -o out.html"]
)
def test_compact_model_runs_without_extras(run_without_modules, command):
    process = run_without_modules(EXTRA_MODULES, f"{command} -m STORED/student")

    assert process.returncode == 0, process.stderr


@pytest.mark.slow
def test_base_install_excludes_extras_and_fits_size_limit(base_environment):
    packages = json.loads(base_environment.run_command("pip list --format json"))
    paths = base_environment.path.rglob("*")

    package_names = {package["name"].lower() for package in packages}
    assert "aspectgraph" in package_names
    assert not package_names & {"torch", "transformers", "hanlp", "optuna", "fastapi"}
    assert sum(path.lstat().st_size for path in paths) <= MAX_BASE_INSTALL_BYTES


@pytest.mark.slow
def test_base_install_predicts_evaluates_and_reports_with_default_model(base_environment):
    run_command, directory = base_environment.run_command, base_environment.directory
    (directory / "in.csv").write_text(LABELLED_CSV)
    assert str(directory) in run_command("python -c 'import aspectgraph; print(aspectgraph)'")

    table = run_command(f"aspectgraph predict --text {REVIEW}")
    metrics = json.loads(run_command("aspectgraph evaluate in.csv"))
    run_command("aspectgraph report in.csv -o out.html")

    assert re.search(r"价格 .* positive", table)
    assert re.search(r"物流 .* negative", table)
    assert metrics["mixed"]["accuracy"] == 100
    html = (directory / "out.html").read_text()
    assert REVIEW in html
    assert "showNextPage" in html  # report.js was packaged
    assert not (directory / "cache").exists()  # nothing was downloaded


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "extra_name"),
    [
        ("train citrus -o trained", "train"),
        ("serve --port 0", "serve"),
        (f"predict --text {REVIEW} --model general-large", "train"),
    ],
)
def test_base_install_names_install_command_of_extra(base_environment, command, extra_name):
    stderr = base_environment.run_command(f"aspectgraph {command}", expect_error=True)

    assert_is_install_message(stderr, extra_name)


@pytest.mark.slow
def test_install_with_extras_trains_predicts_and_reports(wheel_url, tiny_encoder):
    with install_package(wheel_url, extras=["train", "serve"]) as environment:
        run_command, directory = environment.run_command, environment.directory
        options = f"-S encoder.name={shlex.quote(str(tiny_encoder))} -S train.epochs=1"
        (directory / "in.txt").write_text("太慢")

        run_command(f"aspectgraph train citrus -o trained {options}")
        # A model must not depend on its path.
        shutil.move(directory / "trained", directory / "moved")
        table = run_command("aspectgraph predict -m moved --text 太慢 --aspects 物流")
        run_command("aspectgraph report in.txt -m moved -o out.html")
        run_command("python -c 'import aspectgraph.server.app'")

        assert "物流" in table
        assert "showNextPage" in (directory / "out.html").read_text()

"""The package as users get it. Its dependencies are borrowed from this environment, so nothing is downloaded."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = sys.executable, "-m", "pip", "--disable-pip-version-check"
OFFLINE = "--no-deps", "--no-index", "--no-build-isolation"
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "NUMBA_CACHE", "XDG_", "GIT_"))
}

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses the layout of a POSIX virtual environment")


def run(*command, cwd, **variables):
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(ROOT / "csg_torch", folder / "csg_torch", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def install(requirement, folder, checkout):
    """Returns the package's folder, in a new environment."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = *OFFLINE, "--ignore-installed", "--no-compile"
    run(folder / "bin/python", *PIP[1:], "install", *options, requirement, cwd=folder)
    assert files_in(site / "csg_torch") == files_in(checkout / "csg_torch") >= {Path("py.typed")}
    return site / "csg_torch"


def test_a_wheel_runs_the_demo_with_nowhere_to_write_a_cache(checkout, tmp_path):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, checkout, cwd=tmp_path)
    package = install(next(tmp_path.glob("*-py3-none-any.whl")), tmp_path / "env", checkout)
    # Files in the folders' places stop even root, as permissions do not.
    for blocked in (tmp_path / "home", *(path.with_name("__pycache__") for path in package.rglob("__init__.py"))):
        blocked.touch()
    command = tmp_path / "env/bin/csg", "demo", "--out=out", "--json", "--embedding=pixels", "--max-per-set=20"
    assert json.loads(run(*command, "--device=cpu", cwd=tmp_path, HOME=str(tmp_path / "home")))
    assert {"results.csv", "results.json", "report.html"} <= {path.name for path in (tmp_path / "out").iterdir()}


def test_an_install_from_git_is_whole_and_imports_nothing_heavy(checkout, tmp_path):
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "--message=All"]):
        run(*git, *step, cwd=checkout)
    package = install(f"git+{checkout.as_uri()}", tmp_path / "env", checkout)
    assert "compare" in run(tmp_path / "env/bin/csg", "--help", cwd=tmp_path)
    program = "import sys, csg_torch; print(csg_torch.__file__, *sys.modules, sep='\\n')"
    file, *modules = run(tmp_path / "env/bin/python", "-c", program, cwd=tmp_path).splitlines()
    assert Path(file).parent.samefile(package)
    assert not {"torch", "numpy", "numba", "pandas", "sklearn", "faiss", "cupy"} & set(modules)

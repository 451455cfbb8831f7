"""Release 0.1.0 from this repository's history, so that a benchmark can run it beside today's code.

It runs on the packages that are installed now, and needs a clone that has the release's commit.
"""

import io
import os
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

RELEASE_COMMIT = "7cbbdcd"
LAYERS = ("twin", "control", "simulators", "services")
REPOSITORY = Path(__file__).resolve().parents[1]
# The `fermtwin` command of whichever environment it is run in. -P keeps the working folder off the path.
FERMTWIN = [sys.executable, "-P", "-c", "import sys; from fermtwin.services.cli import main; sys.exit(main())"]


@contextmanager
def release_environment() -> Iterator[dict[str, str]]:
    """Yield the environment in which `sys.executable` imports the release as `fermtwin`.

    Its PYTHONPATH is the one folder that holds all the release's files, with its docs and examples.
    """
    archived = subprocess.run(["git", "archive", RELEASE_COMMIT], cwd=REPOSITORY, capture_output=True)
    if archived.returncode:
        raise SystemExit(f"This needs a git clone with commit {RELEASE_COMMIT}: {archived.stderr.decode().strip()}")
    with TemporaryDirectory() as name:
        folder = Path(name)
        with tarfile.open(fileobj=io.BytesIO(archived.stdout)) as archive:
            archive.extractall(folder, filter="data")
        (folder / "fermtwin").mkdir()
        for layer in LAYERS:  # Moved, since a top-level `control` would hide python-control.
            (folder / layer).rename(folder / "fermtwin" / layer)
        # Otherwise the release's first start would be charged for compiling it.
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "fermtwin"], check=True)
        yield os.environ | {"PYTHONPATH": str(folder)}

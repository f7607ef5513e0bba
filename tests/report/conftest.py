import subprocess

import pytest

from tests.helpers import COMMAND
from tests.report.gallery import write_gallery


@pytest.fixture(scope="session")
def gallery(tmp_path_factory):
    """The folder of the gallery's reports, and what running it printed."""
    folder = tmp_path_factory.mktemp("gallery")
    write_gallery(folder)
    done = subprocess.run([*COMMAND, "run", "."], cwd=folder, capture_output=True, text=True)
    return folder / "reports", done.stdout

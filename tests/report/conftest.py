import subprocess

import pytest

from abtest.report.folder import Folder
from abtest.result import Result
from tests.helpers import COMMAND, ROOT
from tests.report.gallery import write_gallery
from tests.report.samples import BUILT


@pytest.fixture(scope="session")
def gallery(tmp_path_factory):
    """The folder of the gallery's reports, and what running it printed."""
    folder = tmp_path_factory.mktemp("gallery")
    write_gallery(folder)
    reports = Folder(folder / "reports", None)
    oldest = Result.from_json((ROOT / "tests/formats/1/everything.json").read_bytes())
    for result in [oldest, *(build() for build in BUILT)]:
        reports.write(reports.render(result))
    command = [*COMMAND, "run", ".", str(ROOT / "experiments/shop/checkout.yaml")]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return folder / "reports", done.stdout

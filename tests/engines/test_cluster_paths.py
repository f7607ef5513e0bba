import pytest

from abtest import AbtestError
from abtest.engines.cluster_paths import cluster_path
from abtest.root import ROOT


@pytest.mark.parametrize("uri", ["dbfs:/a/b", "s3a://bucket/a", "hdfs:///a", "file:/a/b"])
def test_a_uri_is_not_put_beside_the_spec(tmp_path, uri):
    assert cluster_path(uri, tmp_path, ()) == uri


@pytest.fixture
def root(tmp_path):
    (tmp_path / "repo/links").mkdir(parents=True)
    (tmp_path / "repo/links/a.parquet").symlink_to(tmp_path)
    token = ROOT.set(tmp_path / "repo")
    yield tmp_path / "repo"
    ROOT.reset(token)


@pytest.mark.parametrize(
    "path", ["../a", "file:/a", "FILE:///a", "file://host/a", "links", "l*/*", "{..,b}/a"]
)
def test_a_root_confines_local_paths(root, path):
    with pytest.raises(AbtestError, match="--root"):
        cluster_path(path, root, ())


def test_a_root_lets_its_own_files_through(root):
    for path in ("data/*.parquet", f"file://{root}/data/*.parquet"):
        assert cluster_path(path, root, ()) == f"file:{root}/data/*.parquet"

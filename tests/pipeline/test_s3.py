"""Inputs and stores on an S3 server on loopback."""

import json
import logging

import numpy as np
import pytest
import s3fs
from moto.server import ThreadedMotoServer

import christoffel_pipeline as cp
from running import blobs, command, refusal, summary, write

SECRET = "do-not-store-this"


@pytest.fixture(scope="module")
def options():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        options = {"key": "test", "secret": SECRET, "endpoint_url": endpoint}
        s3fs.S3FileSystem(**options).mkdir("bucket")
        yield options
    server.stop()


def test_a_job_from_s3_to_s3(tmp_path, options):
    fs, points = s3fs.S3FileSystem(**options, use_listings_cache=False), blobs(3000)
    table = write(tmp_path / "table.parquet", points, y=points[:, 0] ** 2)
    fs.put_file(table, "bucket/in/table.parquet")
    flags = ["--storage-options", json.dumps(options)]
    settings = ["--chunk-rows", 1000, "--target", "y", "--regression-landmarks", 16]
    run = ["run", "s3://bucket/in", "-o", "s3://bucket/out", *settings, *flags]
    done = command(*run, "--workers", 2)
    assert done.status == 0, done.err
    summary("run", table, "-o", tmp_path / "out", *settings)
    remote, local = cp.open("s3://bucket/out", options), cp.open(tmp_path / "out")
    for name in local.arrays:
        np.testing.assert_allclose(remote[name][:], local[name][:], rtol=1e-9)

    assert summary(*run)["chunks_computed"] == 0
    assert "--seed was 0" in refusal(*run, "--seed", 1)
    assert (
        summary("export", "s3://bucket/out", "-o", "s3://bucket/all.csv", "--with-input", *flags)["rows"]
        == 3000
    )
    files = fs.find("bucket/out")
    assert not [path for path in files if "/work/" in path]
    assert not [path for path in files if SECRET.encode() in fs.cat_file(path)]
    assert SECRET not in done.out + done.err + command(*run, "--print-config").out

    fs.pipe_file("bucket/out/leverage/c/2", b"torn")
    assert command("info", "s3://bucket/out", "--verify", *flags).status == 1
    assert summary(*run, "--overwrite")["chunks_reused"] == 0
    assert summary("info", "s3://bucket/out", "--verify", *flags)["verified"]


def test_a_missing_bucket_and_a_password_in_a_url(tmp_path, options):
    flags = ["--storage-options", json.dumps(options)]
    table = write(tmp_path / "table.parquet", blobs(10))
    assert "s3://nowhere/out" in refusal("run", table, "-o", "s3://nowhere/out", *flags)
    for place in (["s3://bucket/none", "-o", tmp_path / "out"], [table, "-o", "s3://bucket/x"]):
        done = command("run", *(str(url).replace("//", f"//me:{SECRET}@") for url in place), *flags)
        assert SECRET not in done.out + done.err

"""Real kills, signals, twin runs and failing disks."""

import errno
import json
import os
import resource
import signal
import time

import numpy as np
import psutil
import pytest
from fsspec.implementations.local import LocalFileSystem

import christoffel_pipeline as cp
from christoffel_pipeline.folder import Folder
from running import alive, blobs, read_until, refusal, started, stored, summary, wait_for, write

STAGES = ["open", "survey", "landmarks", "regression design", "gram", "solve", "shuffle", "learn", "score"]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The arguments but for the output, and the uninterrupted result."""
    folder, points = tmp_path_factory.mktemp("faults"), blobs(160_000)
    table = write(folder / "table.parquet", points, y=np.sin(points).sum(axis=1))
    run = ["run", table, "--chunk-rows", 4000, "--target", "y", "--regression-landmarks", 32]
    run += ["--regression-lengthscale", 1, "-o"]
    summary(*run, folder / "whole")
    return run, cp.open(folder / "whole")


def assert_same(store, whole):
    assert cp.open(store).verify() == []
    assert not [path for path in store.rglob("*") if path.suffix == ".partial" or path.name == "work"]
    for name in whole.arrays:
        np.testing.assert_allclose(stored(store, name), whole[name][:], rtol=1e-9)


def records(store):
    return list(store.glob("state/work/*/score/*[0-9]"))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_kills_in_every_stage_lose_nothing(tmp_path, job, seed):
    (run, whole), store, rng = job, tmp_path / "out", np.random.default_rng(seed)
    kills = 0
    for stage in STAGES:
        with started(*run, store) as process:
            for line in process.stderr:  # a kill that came late leaves the next stage done too
                name = line.partition(":")[0]
                if name in STAGES and STAGES.index(name) >= STAGES.index(stage):
                    break
            time.sleep(rng.random() * 0.7 * whole.stage_seconds[stage])
            process.kill()
            kills += process.wait() == -signal.SIGKILL
        if not (store / "zarr.json").exists():
            assert "unfinished" in refusal("info", store)
    facts = summary(*run, store, "--workers", 2)
    assert kills >= len(STAGES) - 2
    assert facts["chunks_computed"] <= 40
    assert facts["chunks_computed"] + facts["chunks_reused"] == whole.chunks_computed
    assert_same(store, whole)


def test_a_resumed_run_checks_what_it_reuses(tmp_path, job):
    (run, whole), store = job, tmp_path / "out"
    with started(*run, store) as process:
        wait_for(lambda: len(records(store)) >= 6)
        process.kill()
    done = sorted(int(record.name) for record in records(store))
    (store / f"leverage/c/{done[0]}").write_bytes(b"")
    (store / f"christoffel/c/{done[1]}").unlink()
    (store / "p_value/c/39").write_bytes((store / f"p_value/c/{done[0]}").read_bytes())
    for name in ("model", "gram/0", "deck/3"):
        (file,) = store.glob(f"state/work/*/{name}")
        file.write_bytes(file.read_bytes()[:-1])
    summary(*run, store)
    assert_same(store, whole)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signals_leave_no_workers(tmp_path, job, number):
    with started(*job[0], tmp_path / "out", "--workers", 2, start_new_session=True) as process:
        read_until(process, "survey: started")
        family = psutil.Process(process.pid).children(recursive=True)
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        messages = process.communicate(timeout=30)[1]
    assert len(family) >= 2
    wait_for(lambda: not alive(family), 20)
    if number != signal.SIGKILL:
        assert process.returncode == 130
        assert "Run the same command to resume" in messages
        assert "Traceback" not in messages


@pytest.mark.parametrize(
    "stages",
    [["gram"], pytest.param(["survey", "gram", "shuffle", "learn", "score"], marks=pytest.mark.slow)],
)
def test_dead_workers_are_replaced(tmp_path, job, stages):
    with started(*job[0], tmp_path / "out", "--workers", 2) as process:
        for stage in stages:
            read_until(process, f"{stage}: started")
            children = psutil.Process(process.pid).children
            wait_for(lambda: alive(set(children(recursive=True)) - set(children())))[0].kill()  # noqa: B023
        assert process.wait(120) == 0, process.stderr.read()
    assert_same(tmp_path / "out", job[1])


def test_twin_runs_share_one_store(tmp_path, job):
    twins = [started(*job[0], tmp_path / "out", "--json") for _ in range(2)]
    for twin in twins:
        out, err = twin.communicate(timeout=120)
        assert twin.returncode == 0, err
        assert json.loads(out)["rows"] == 160_000
    assert_same(tmp_path / "out", job[1])


def test_an_overwritten_run_cannot_touch_its_successor(tmp_path, job):
    (run, whole), store = job, tmp_path / "out"
    with started(*run, store, "--ridge", 0.1) as loser:
        wait_for(lambda: records(store))
        loser.send_signal(signal.SIGSTOP)
        assert "--ridge was 0.1" in refusal(*run, store)
        summary(*run, store, "--overwrite")
        loser.send_signal(signal.SIGCONT)
        assert "Another run has replaced" in loser.communicate(timeout=60)[1]
    assert_same(store, whole)


def test_a_write_that_finds_no_room_resumes_later(tmp_path, job):
    def cramp():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    process = started(*job[0], tmp_path / "out", preexec_fn=cramp)
    messages = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert "File too large. Run the same command to resume" in messages
    summary(*job[0], tmp_path / "out")
    assert_same(tmp_path / "out", job[1])


class Flaky(LocalFileSystem):
    """A real disk that fails its first reads."""

    cachable = False

    def __init__(self, failures, number):
        super().__init__()
        self.failures, self.number = failures, number

    def cat_file(self, path, *arguments, **options):
        self.failures -= 1
        if self.failures >= 0:
            raise OSError(self.number, os.strerror(self.number))
        return super().cat_file(path, *arguments, **options)


def test_only_a_storage_error_that_may_pass_is_tried_again(tmp_path):
    (tmp_path / "file").write_bytes(b"content")
    assert Folder(Flaky(2, errno.ESTALE), str(tmp_path)).read("file") == b"content"
    for failures, number in ((1, errno.EROFS), (1, errno.EACCES), (4, errno.EIO)):
        with pytest.raises(OSError, match=os.strerror(number)):
            Folder(Flaky(failures, number), str(tmp_path)).read("file")


@pytest.mark.parametrize("moved", [False, True])
def test_input_that_changes_in_mid_run_is_caught(tmp_path, moved):
    table = write(tmp_path / "table.parquet", blobs(100_000))
    with started("run", table, "-o", tmp_path / "out", "--chunk-rows", 1000) as process:
        read_until(process, "gram: started")
        process.send_signal(signal.SIGSTOP)
        table.rename(tmp_path / "away.parquet") if moved else write(table, blobs(100_000, seed=1))
        process.send_signal(signal.SIGCONT)
        messages = process.communicate(timeout=60)[1]
    assert process.returncode == 2
    assert ("no longer there" if moved else "has changed") in messages
    if moved:
        (tmp_path / "away.parquet").rename(table)
    assert (summary("run", table, "-o", tmp_path / "out")["chunks_reused"] > 0) == moved

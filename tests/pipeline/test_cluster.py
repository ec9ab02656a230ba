"""The recipes in cluster/, with schedulers and workers as separate processes."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import jsonschema
import kubernetes_validate
import numpy as np
import pytest
import yaml
from distributed import Client, LocalCluster

import christoffel_pipeline as cp
from running import COMMAND, ROOT, blobs, command, read_until, refusal, stored, summary, wait_for, write

CLUSTER = ROOT / "cluster"
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def can_unshare():
    return (
        shutil.which("ip")
        and not subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode
    )


needs_namespaces = pytest.mark.skipif(not can_unshare(), reason="needs root and iproute2")


@pytest.fixture
def launch(tmp_path):
    """Starts a program in a process group of its own, which ends with the test."""
    processes = []

    def start(*arguments, stderr=subprocess.DEVNULL, **environment):
        options = {"cwd": tmp_path, "env": ENVIRONMENT | environment, "start_new_session": True, "text": True}
        processes.append(
            subprocess.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL, stderr=stderr, **options)
        )
        return processes[-1]

    yield start
    for process in processes:
        with process, contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def hosts():
    """A bridge in one network namespace, and three more namespaces that are plugged into it."""
    names = [f"christoffel-{os.getpid()}-{index}" for index in range(4)]

    def ip(name, words):
        subprocess.run(["ip", "-n", name, *words.split()], check=True)

    try:
        for index, name in enumerate(names):
            subprocess.run(["ip", "netns", "add", name], check=True)
            if index:
                ip(names[0], f"link add port{index} type veth peer name wire netns {name}")
                ip(names[0], f"link set port{index} master wire up")
            else:
                ip(name, "link add wire type bridge")
            for words in (
                f"address add 10.77.0.{index + 1}/24 dev wire",
                "link set wire up",
                "link set lo up",
            ):
                ip(name, words)
        yield [(["ip", "netns", "exec", name], f"10.77.0.{index + 1}") for index, name in enumerate(names)]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    points = blobs(120_000)
    run = ["run", write(folder / "events/0.parquet", points, y=np.sin(points[:, 0])), "--chunk-rows", 1000]
    run += ["--target", "y", "--regression-landmarks", 16, "--regression-lengthscale", 1, "-o"]
    summary(*run, folder / "local")
    return run, scores(folder / "local")


def scores(store):
    return [stored(store), stored(store, "prediction")]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def scheduler(launch, folder):
    launch(
        "dask",
        "scheduler",
        "--host",
        "127.0.0.1",
        "--port",
        0,
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        folder / "plain.json",
    )
    return ["--scheduler-file", folder / "plain.json"]


def worker(launch, address, *before, **environment):
    flags = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-nanny", "--name", "stranger"]
    return launch(*before, "dask", "worker", *address, *flags, **environment)


@pytest.mark.parametrize("apart", [False, pytest.param(True, marks=needs_namespaces)])
def test_three_workers_with_tls_and_one_killed(tmp_path, launch, job, request, apart):
    (inside, host), *others = request.getfixturevalue("hosts") if apart else [([], "127.0.0.1")] * 4
    shared = tmp_path / "shared"
    launch(*inside, CLUSTER / "hosts/scheduler.sh", shared, HOST=host, PORT="0")
    workers = [
        launch(
            *prefix, CLUSTER / "hosts/worker.sh", shared, HOST=address, WORKERS="1", stderr=subprocess.PIPE
        )
        for prefix, address in others
    ]
    for process in workers:
        next(line for line in process.stderr if "Registered to" in line)
    assert json.loads((shared / "scheduler.json").read_text())["address"].startswith(f"tls://{host}:")
    assert (shared / "dask.pem").stat().st_mode & 0o077 == 0
    flags = ["--scheduler-file", shared / "scheduler.json"]
    keys = [word for flag in ("ca-file", "cert", "key") for word in (f"--tls-{flag}", shared / "dask.pem")]
    client = launch(*inside, *COMMAND, *job[0], "out", *flags, *keys, stderr=subprocess.PIPE)
    read_until(client, "gram: started")
    os.killpg(workers[0].pid, signal.SIGKILL)
    assert client.wait(120) == 0, client.stderr.read()
    assert cp.open(tmp_path / "out").workers == 2
    np.testing.assert_allclose(scores(tmp_path / "out"), job[1], rtol=1e-9)
    if not apart:
        assert "--tls-cert" in refusal(*job[0], tmp_path / "keyless", *flags)


def test_no_workers_then_a_stranger_then_a_late_one(tmp_path, launch, job):
    address = scheduler(launch, tmp_path)
    wait_for(address[1].exists)
    run = [*job[0], tmp_path / "out", *address]
    done = command(*run, "--worker-timeout", 1)
    assert done.status == 1
    assert "no workers for 1 s" in done.err

    other = tmp_path / "other/christoffel_pipeline"
    shutil.copytree(Path(cp.__file__).parent, other)
    (other / "__init__.py").write_text((other / "__init__.py").read_text().replace(cp.__version__, "0.0.1"))
    stranger = worker(launch, address, PYTHONPATH=str(other.parent))
    for _ in ("when it joins late", "when it is there at the start"):
        assert "has christoffel-pipeline 0.0.1" in refusal(*run)
    stranger.kill()

    worker(launch, address, "sh", "-c", 'sleep 1; exec "$@"', "sh")
    summary(*run)
    np.testing.assert_allclose(scores(tmp_path / "out"), job[1], rtol=1e-9)


@needs_namespaces
def test_a_worker_that_cannot_see_the_paths(tmp_path, launch, job):
    address, private = scheduler(launch, tmp_path), tmp_path / "private"
    table = write(private / "table.parquet", blobs(10))
    worker(
        launch, address, "unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {private} && exec "$@"', "sh"
    )
    assert "cannot see the output" in refusal(*job[0], private / "out", *address)
    assert "cannot see the input" in refusal("run", table, "-o", tmp_path / "out", *address)
    assert os.listdir(private) == ["table.parquet"]
    assert not (tmp_path / "out").exists()


def test_a_callers_client_with_a_dask_array(tmp_path):
    import dask.array as da

    points = blobs(5000)
    listen = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, **listen) as cluster, Client(cluster) as client:
        there = cp.run(da.from_array(points, chunks=1000), tmp_path / "there", client=client, quiet=True)
        assert client.submit(abs, -1).result() == 1
    here = cp.run(points, tmp_path / "here", quiet=True)
    assert there.workers == 2
    np.testing.assert_allclose(there.leverage[:], here.leverage[:], rtol=1e-9)


def test_three_nights(tmp_path, launch):
    nightly = [CLUSTER / "nightly/nightly.sh", CLUSTER / "nightly/job.toml", "stores"]
    for day in (1, 2, 3):
        points = blobs(4000, seed=day)
        points[:40] += 30 * (day == 3)
        write(tmp_path / f"events/{day}.parquet", points, event_id=np.arange(4000) + 4000 * day)
        assert launch(*nightly, f"2030-01-0{day}").wait(120) == (3 if day == 3 else 0)
    last = cp.open(tmp_path / "stores/2030-01-03.zarr")
    assert (last.rows, last.inputs_seen_before, last.id[0]) == (4000, 2, 12_000)
    assert last.rows_fitted == round(4000 * (1 + 0.977 + 0.977**2))
    assert len(list(tmp_path.glob("stores/*.html"))) == 3


def manifests(name):
    return list(yaml.safe_load_all((CLUSTER / "kubernetes" / name).read_text()))


def test_kubernetes_manifests_are_strictly_valid():
    def strict(schema):
        if not isinstance(schema, dict):
            return schema
        closed = (
            {"additionalProperties": False}
            if schema.get("type") == "object" and "properties" in schema
            else {}
        )
        return closed | {key: strict(value) for key, value in schema.items()}

    file = next(file for file in metadata.files("dask-kubernetes") if file.match("crds/daskjob.yaml"))
    versions = yaml.load(file.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))["spec"]["versions"]
    validator = jsonschema.Draft4Validator(
        strict(versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"])
    )
    job, policy = manifests("daskjob.yaml")
    validator.validate(job["spec"])
    job["spec"]["job"]["spec"]["containers"][0]["volumeMount"] = []
    assert not validator.is_valid(job["spec"])
    for manifest in (policy, *manifests("cronjob.yaml")):
        kubernetes_validate.validate(manifest, "1.31", strict=True)
    for line in (CLUSTER / "kubernetes/Dockerfile").read_text().splitlines():
        assert not line.startswith("COPY") or all((ROOT / path).exists() for path in line.split()[1:-1])


def test_the_commands_in_the_kubernetes_manifests(tmp_path, launch):
    write(tmp_path / "events/0.parquet", blobs(500), event_id=np.arange(500))
    shutil.copy(CLUSTER / "nightly/job.toml", tmp_path)
    port, spec = str(free_port()), manifests("daskjob.yaml")[0]["spec"]
    nightly = manifests("cronjob.yaml")[0]["spec"]["jobTemplate"]["spec"]["template"]

    def arguments(pod):
        words = "\n".join(pod["spec"]["containers"][0]["args"]).replace("/data", str(tmp_path))
        return words.replace("$(POD_IP)", "127.0.0.1").replace("8786", port).split("\n")

    pods = spec["cluster"]["spec"]["scheduler"], spec["cluster"]["spec"]["worker"], spec["job"]
    *_, client = (launch(*arguments(pod), DASK_SCHEDULER_ADDRESS=f"tcp://127.0.0.1:{port}") for pod in pods)
    assert client.wait(120) == 0
    assert cp.open(tmp_path / "scores.zarr").workers == 1
    assert launch(*arguments(nightly), PATH=f"{CLUSTER / 'nightly'}:{ENVIRONMENT['PATH']}").wait(120) == 0
    assert cp.open(next(tmp_path.glob("stores/*.zarr"))).rows == 500


@pytest.mark.slow
@needs_namespaces
@pytest.mark.skipif(not shutil.which("sbatch"), reason="needs slurm-wlm and munge")
def test_both_slurm_recipes():
    done = subprocess.run(
        [CLUSTER / "slurm/trial.sh"], env=ENVIRONMENT, capture_output=True, text=True, timeout=900
    )
    assert "Both match the local run" in done.stdout, done.stdout + done.stderr

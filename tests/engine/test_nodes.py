"""Two torchrun agents on loopback, as two nodes."""

import json
import runpy
import socket
import subprocess
import sys
import time

import psutil
import pytest
import torch
from paths import CONFIGS, ROOT

from pet_loader import build_dataset, load_config, make_train_data_loader

SCRIPT = ROOT / "scripts/train_ddp.py"
LATER_STEPS = 9


@pytest.fixture
def start_agents(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    agents = []

    def start(nodes, per_node, *arguments):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        for node in range(nodes):
            options = f"--nnodes {nodes} --node-rank {node} --nproc-per-node {per_node}"
            options += f" --master-addr 127.0.0.1 --master-port {port}"
            command = [sys.executable, "-m", "torch.distributed.run", *options.split(), *arguments]
            with (tmp_path / "agents.log").open("a") as log:
                agents.append(subprocess.Popen(list(map(str, command)), stdout=log, stderr=log))
        return agents[-nodes:]

    yield start
    for agent in agents:
        if agent.poll() is None:
            for process in [*psutil.Process(agent.pid).children(recursive=True), agent]:
                process.kill()
            agent.wait()


def test_a_killed_job_goes_on_with_the_unbroken_runs_batches(start_agents, data_root, tmp_path):
    """It has four ranks on two nodes, and then two."""
    config, checkpoint = CONFIGS / "mask_rcnn.yaml", tmp_path / "last.pt"
    keys = ["DATA.ROOT", data_root, "DATA.LOADER_THREADS", 1, "DATA.SAMPLER.ELASTIC", True]
    keys += ["TRAIN.BATCH_SIZE", 4, "TRAIN.RESIZE.SCALES", [48, 64], "SOLVER.SCHEDULER.TOTAL_ITERS"]
    # A pass has 3 or 4 batches, so the checkpoint of step 37 lies inside one.
    program = [SCRIPT, config, "--checkpoint", checkpoint, "--checkpoint-every", 37]

    agents = start_agents(2, 2, *program, *keys, 10**6)
    while not checkpoint.exists():
        assert all(agent.poll() is None for agent in agents), (tmp_path / "agents.log").read_text()
        time.sleep(0.02)
    psutil.Process(agents[1].pid).children()[0].kill()
    assert all(agent.wait(120) for agent in agents)

    done = torch.load(checkpoint)["loader"]["batches_done"]
    keys.append(done + LATER_STEPS)
    agents = start_agents(2, 1, *program, "--log-dir", tmp_path, *keys)
    assert not any(agent.wait(200) for agent in agents), (tmp_path / "agents.log").read_text()

    logs = [json.loads((tmp_path / f"rank{r}.json").read_text()) for r in range(2)]
    assert len({log["weight_sum"] for log in logs}) == 1
    assert [step["iteration"] for step in logs[0]["steps"]] == [*range(done + 1, keys[-1] + 1)]
    steps = zip(*(log["steps"] for log in logs), strict=True)
    actual = [[number for step in ranks for number in step["checksums"]] for ranks in steps]

    cfg, checksums = load_config(config, keys), runpy.run_path(str(SCRIPT))["checksums"]
    unbroken = [
        make_train_data_loader(cfg, build_dataset(cfg), device="cpu", rank=rank, world_size=4)
        for rank in range(4)
    ]
    expected = [
        [number for images, targets, _ in ranks for number in checksums(images, targets)]
        for ranks in zip(*unbroken, strict=True)
    ]
    assert actual == expected[done:] and actual != expected[:LATER_STEPS]


GATHER = """
import sys, torch
from pet_loader import *
torch.distributed.init_process_group("gloo")
cfg = load_config(sys.argv[1], ["DATA.ROOT", sys.argv[2], "TEST.RESIZE.SCALE", 32])
loader = make_test_data_loader(cfg, build_dataset(cfg, False))
results = [{"idx": torch.tensor(idx)} for *_, idxs in loader for idx in idxs]
assert len(results) == 3
assert [int(result["idx"]) for result in gather_results(loader, results)] == [0, 1, 2, 3, 4]
try:
    gather_results(loader, results[torch.distributed.get_rank() :])
except ValueError as error:
    print(error)
"""


def test_gathering_counts_each_image_once_and_fails_on_all_ranks(start_agents, data_root, tmp_path):
    (tmp_path / "gather.py").write_text(GATHER)
    (agent,) = start_agents(1, 2, tmp_path / "gather.py", CONFIGS / "faster_rcnn.yaml", data_root)
    status, log = agent.wait(200), (tmp_path / "agents.log").read_text()
    assert status == 0 and log.count("Rank 1 gave 2 results for its 3 samples") == 2, log

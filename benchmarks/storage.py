"""Times `mask_rcnn` from files, from archives and from slow servers, and a start on many members.

    python benchmarks/storage.py DIR

DIR holds coco/. The servers run on loopback, in a process of their own, and wait before each reply.
They share the cores, so a figure "server aside" is the CPU time of files over that of the place.
"""

import argparse
import asyncio
import io
import logging
import multiprocessing
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

from aiohttp import web
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))  # so that it runs from a checkout

from pet_loader import build_dataset, load_config, make_train_data_loader  # noqa: E402

_LATENCY_S, _BATCH, _WARM_UP, _BATCHES, _TURNS = 0.03, 16, 12, 60, 7
_SHARDS, _PER_SHARD = 1000, 1000
_START = """
import sys, time, torch
from torchvision.transforms import v2
from pet_loader import DataLoader, datasets
steps = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32)])
began = time.perf_counter()
dataset = getattr(datasets, sys.argv[1])(sys.argv[2], transform=steps)
next(iter(DataLoader(dataset, 64, shuffle=True, strict=True, collate_fn=list)))
print(time.perf_counter() - began)
"""


def _serve(folder: Path, ports: Any) -> None:
    """Answers for the files under a folder, as a web server and as S3 do for GET and HEAD."""

    async def reply(request: web.BaseRequest) -> web.StreamResponse:
        await asyncio.sleep(_LATENCY_S)
        path = folder / request.path.removeprefix("/bucket").lstrip("/")
        return web.FileResponse(path) if path.is_file() else web.Response(status=404)

    async def run() -> None:
        runner = web.ServerRunner(web.Server(reply, access_log=None))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        ports.put(runner.addresses[0][1])
        await asyncio.Event().wait()

    asyncio.run(run())


def _pack(coco: Path, scratch: Path) -> None:
    files = [coco / "annotations/instances_train2017.json", *(coco / "train2017").iterdir()]
    (scratch / "files").mkdir()
    (scratch / "files/coco").symlink_to(coco)
    for name, method in ("stored", zipfile.ZIP_STORED), ("deflated", zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(scratch / f"{name}.zip", "w", method) as zipped:
            for path in files:
                zipped.write(path, f"coco/{path.relative_to(coco)}")
    with tarfile.open(scratch / "all.tar", "w", dereference=True) as archive:
        for path in files:
            archive.add(path, f"coco/{path.relative_to(coco)}")


def _time(root: str) -> tuple[float, float]:
    """Returns the images per second, and this process's CPU seconds for one."""
    keys = ["DATA.ROOT", root, "TRAIN.BATCH_SIZE", _BATCH]
    cfg = load_config(ROOT / "configs/mask_rcnn.yaml", keys)
    with make_train_data_loader(cfg, build_dataset(cfg)) as loader:
        batches = iter(loader)
        sum(1 for _ in islice(batches, _WARM_UP))
        began, cpu_began = time.perf_counter(), time.process_time()
        images = sum(len(idxs) for *_, idxs in islice(batches, _BATCHES))
        return images / (time.perf_counter() - began), (time.process_time() - cpu_began) / images


def _compare(places: dict[str, str], files: str) -> None:
    for name, root in places.items():
        turns = [(_time(files), _time(root)) for _ in range(_TURNS)]
        rate = median(ours[0] / plain[0] for plain, ours in turns)
        cpu = median(plain[1] / ours[1] for plain, ours in turns)
        print(f"{name}: {rate:.0%} of the rate from files; {cpu:.0%} server aside", flush=True)


def _time_starts(scratch: Path) -> None:
    image = io.BytesIO()
    Image.new("RGB", (8, 8)).save(image, "JPEG", optimize=True)
    with zipfile.ZipFile(scratch / "million.zip", "w") as zipped:
        for shard in range(_SHARDS):
            with tarfile.open(
                scratch / f"{shard:04}.tar", "w", format=tarfile.USTAR_FORMAT
            ) as archive:
                for number in range(shard * _PER_SHARD, (shard + 1) * _PER_SHARD):
                    zipped.writestr(f"class{shard}/{number}.jpg", image.getvalue())
                    for kind, data in ("jpg", image.getvalue()), ("cls", b"%d" % shard):
                        info = tarfile.TarInfo(f"{number}.{kind}")
                        info.size = len(data)
                        archive.addfile(info, io.BytesIO(data))
    shards = f"{{0000..{_SHARDS - 1:04}}}.tar"
    for kind, name in ("ImageFolderDataset", "million.zip"), ("WebDataset", shards):
        command = [sys.executable, "-c", _START, kind, str(scratch / name)]
        cold, *warm = (float(subprocess.check_output(command, cwd=ROOT)) for _ in range(4))
        print(f"{kind} of a million images: {cold:.0f} s at first, then {median(warm):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["archives", "servers", "starts"])
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        ports: Any = multiprocessing.SimpleQueue()
        os.environ["PET_LOADER_CACHE"] = f"{folder}/cache"
        _pack(arguments.folder.resolve() / "coco", scratch)
        if arguments.only in (None, "archives"):
            names = "stored.zip", "deflated.zip", "all.tar"
            _compare({name: f"{folder}/{name}" for name in names}, f"{folder}/files")
        if arguments.only in (None, "servers"):
            multiprocessing.Process(target=_serve, args=(scratch, ports), daemon=True).start()
            url = os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{ports.get()}"
            os.environ.update(AWS_ACCESS_KEY_ID="key", AWS_SECRET_ACCESS_KEY="secret")
            os.environ.update(AWS_DEFAULT_REGION="us-east-1", AWS_EC2_METADATA_DISABLED="true")
            places = {"HTTP": f"{url}/files", "tar on HTTP": f"{url}/all.tar"}
            _compare(places | {"tar on S3": "s3://bucket/all.tar"}, f"{folder}/files")
        if arguments.only in (None, "starts"):
            _time_starts(scratch)


if __name__ == "__main__":
    main()

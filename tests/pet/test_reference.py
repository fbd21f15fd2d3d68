"""Expected values from the systems that pet-loader replaces. Skipped where they are not at hand."""

import numpy as np
import torch
from comparing import assert_levels, rgb
from draws import recorded
from loading import Fixed, load_all, load_targets, run_targets
from pet_reference import (
    COCO,
    MARKS,
    array,
    assert_masks,
    both_conventions,
    cases,
    close,
    grid,
    planned_edits,
    resolve,
    split_of,
    write_inputs,
)
from PIL import Image
from small_data import pattern, small_coco, write_coco, write_uv_tables
from torch.utils.data import BatchSampler, Sampler

from dali_pipes.target_plan import Heatmaps, TargetPlan
from pet_loader import samplers
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset, COCOInstanceDataset, ImageFolderDataset
from pet_loader.structures import (
    BinaryMaskList,
    BoxList,
    DenseposeUVs,
    HeatMapKeypoints,
    Parsing,
    PersonKeypoints,
    PolygonList,
    SemanticSegmentation,
)

pytestmark = MARKS


@both_conventions
def test_resize_sizes(to_remove):
    for case in cases("resize", "short_side"):
        resize = t.Resize(case["min_size"], case["max_size"], to_remove=to_remove)
        assert list(resize.get_size(case["size"])) == case["out_hw"][str(to_remove)]
    for case in cases("resize", "scale_factor"):
        resize = t.Resize(800, None, "scale_factor", [case["factor"]], to_remove=to_remove)
        assert list(resize.get_size(case["size"])) == case["out_hw"]


@both_conventions
def test_boxes(to_remove, executor):
    for case in cases("boxlist", "cases"):
        (size, records, _), expected = resolve(case["input"]), case["expected"][str(to_remove)]
        given = np.reshape([record["bbox"] for record in records], (-1, 4))
        xywh = BoxList(given, size, "xywh", to_remove=to_remove)
        boxes = xywh.convert("xyxy")
        boxes.add_field("position", torch.arange(len(boxes)))
        results = {
            "xyxy": boxes.bbox,
            "xywh_again": boxes.convert("xywh").bbox,
            "area": boxes.area(),
            "resize": boxes.resize(case["resize_to"]).bbox,
            "resize_xywh": xywh.resize(case["resize_to"]).bbox,
            "hflip": boxes.transpose(0).bbox,
            "vflip": boxes.transpose(1).bbox,
            "crop": boxes.crop(case["crop_box"]).bbox,
            "crop_size": boxes.crop(case["crop_box"]).size,
        }
        for name, result in results.items():
            close(result, expected[name])
        starts, source = np.array([0, len(boxes)]), boxes.bbox.numpy().copy()
        for name, edit in planned_edits(case).items():
            recording = recorded(np.array([size]), source, to_remove=to_remove, clips=False)
            edit(t.Scene(recording))
            targets = TargetPlan(ops=recording.ops, object_starts=starts, boxes=source)
            close(run_targets(targets, executor)["boxes"], expected[name])
        assert boxes.clip_to_image().get_field("position").tolist() == expected["clip_keep"]
        close(boxes.bbox, expected["clip"])


def edited_target(folder, case, kind, to_remove, executor, *names, fields=None):
    edits = [planned_edits(case)[name] for name in names]
    steps = map(Fixed, edits)
    files = write_inputs(folder, [case["input"]])
    transforms = t.Compose([*steps, t.ToTensor()])
    dataset = COCODataset(
        *files, [kind], fields, transforms, False, False, False, False, to_remove=to_remove
    )
    return load_targets(dataset, executor)[0][kind]


@both_conventions
def test_keypoints(to_remove, executor, tmp_path):
    for case in cases("keypoints", "cases"):
        (size, records, _), expected = resolve(case["input"]), case["expected"][str(to_remove)]
        points = PersonKeypoints([r["keypoints"] for r in records], size, to_remove=to_remove)
        close(points.resize(case["resize_to"]).keypoints, expected["resize"])
        close(points.transpose(0).keypoints, expected["hflip"])
        for name in "resize", "hflip":
            loaded = edited_target(tmp_path, case, "keypoints", to_remove, executor, name)
            close(loaded.keypoints, expected[name])


@both_conventions
def test_polygons(to_remove, executor, tmp_path):
    for case in cases("masks", "polygons"):
        (size, records, _), expected = resolve(case["input"]), case["expected"][str(to_remove)]
        polygons = PolygonList([r["segmentation"] for r in records], size, to_remove=to_remove)
        direct = {
            "resize": polygons.resize(case["resize_to"]),
            "hflip": polygons.transpose(0),
            "crop": polygons.crop(case["crop_box"]),
        }
        for name, result in direct.items():
            loaded = edited_target(tmp_path, case, "mask", to_remove, executor, name).instances
            for held in result, loaded:
                lengths = [[len(ring) for ring in instance.polygons] for instance in held]
                assert lengths == [[len(ring) for ring in rings] for rings in expected[name]]
                flat = [value for rings in expected[name] for ring in rings for value in ring]
                close(held.vertices, flat, 2e-3)
                close(
                    [v for one in held for ring in one.polygons for v in ring.tolist()], flat, 2e-3
                )
        assert_masks(polygons.convert_to_binarymask().masks, expected["raster"])
        loaded = edited_target(tmp_path, case, "mask", to_remove, executor, "resize", "hflip")
        for held in direct["resize"].transpose(0), loaded.instances:
            assert_masks(held.convert_to_binarymask().masks, expected["raster_resize_hflip"])


def test_binary_masks():
    for case, source in zip(cases("masks", "binary"), cases("masks", "polygons"), strict=True):
        assert case["input"] == source["input"]
        masks = BinaryMaskList(source["expected"]["1"]["raster"], resolve(case["input"])[0])
        assert_masks(masks.transpose(0).masks, case["hflip"], exact=True)
        assert_masks(masks.crop(case["crop_box"]).masks, case["crop"], exact=True)
        assert_masks(masks.resize(case["resize_to"]).masks, case["resize"])


def files_of(case, folder):
    if "coco" in case:
        return write_coco(folder, case["coco"])
    return split_of(case["ann_file"]), COCO / "annotations" / case["ann_file"]


def test_coco_dataset(executor, tmp_path):
    for case in cases("datasets", "coco"):
        arguments = *files_of(case, tmp_path), case["ann_types"], {}
        assert COCODataset(*arguments, filter_empty_ann=False).ids == case["test_ids"]
        dataset = COCODataset(*arguments, t.ToTensor(), is_train=True, to_remove=1)
        assert (dataset.ids, dataset.classes) == (case["train_ids"], case["classes"])
        for groups in case["group_ids"]:
            assert (
                samplers.GroupedBatchSampler.get_group_ids(dataset, groups["bins"]) == groups["ids"]
            )
        loaded = load_targets(dataset, executor)
        for idx, item in enumerate(case["items"]):
            for target in loaded[idx], dataset[idx][1]:
                assert target["label"].tensor.tolist() == item["labels"]
                close(target["bbox"].tensor, item["boxes"], 2e-3)


def test_instance_dataset(tmp_path):
    for case in cases("datasets", "instance"):
        dataset = COCOInstanceDataset(
            *files_of(case, tmp_path), case["ann_types"], {}, is_train=True
        )
        assert (dataset.ids, dataset.ann_ids) == (case["image_ids"], case["ann_ids"])


class Listed(Sampler):
    def __init__(self, order):
        self.order = order

    def __iter__(self):
        return iter(self.order)


def test_samplers():
    for case in cases("samplers", "distributed"):
        for rank, expected in enumerate(case["per_rank"]):
            sampler = samplers.DistributedSampler(
                range(case["n"]), case["world"], rank, case["shuffle"]
            )
            sampler.set_epoch(case["epoch"])
            assert list(sampler) == expected
    for case in cases("samplers", "grouped"):
        arguments = case["group_ids"], Listed(case["order"]), case["batch_size"], case["drop_last"]
        assert list(samplers.GroupedBatchSampler(*arguments)) == case["batches"]
    for case in cases("samplers", "iteration"):
        base = samplers.DistributedSampler(range(case["n"]), case["world"], case["rank"])
        arguments = base, case["batch_size"], case["drop_last"]
        groups = case["group_ids"]
        one = (
            samplers.GroupedBatchSampler(groups, *arguments) if groups else BatchSampler(*arguments)
        )
        sampler = samplers.IterationBasedBatchSampler(
            one, case["iterations"], None, case["start_iter"]
        )
        assert (len(sampler), len(list(sampler))) == (case["len"], case["count"])
        assert case["start_iter"] > 1 or list(sampler) == case["batches"]
    for case in cases("samplers", "range"):
        assert list(samplers.RangeSampler(case["start"], case["end"])) == case["indices"]


def test_repeat_factors(tmp_path):
    for case in cases("samplers", "repeat_factor"):
        if listed := case.get("categories_per_image"):
            file = small_coco([(64, 48)] * len(listed))
            file["categories"] = [{"id": key} for key in {key for keys in listed for key in keys}]
            file["annotations"] = [
                {"image_id": image_id, "category_id": key, "bbox": [1, 1, 9, 9]}
                for image_id, keys in enumerate(listed, 1)
                for key in keys
            ]
            case = {**case, "coco": file}
        dataset = COCODataset(*files_of(case, tmp_path), ["bbox"], {}, is_train=True)
        config = {"REPEAT_THRESHOLD": case["threshold"], "POW": case["pow"]}
        config["MIN_REPEAT_TIMES"] = case["min_repeat"]
        for epoch in case["epochs"]:
            for rank, expected in enumerate(epoch["per_rank"]):
                sampler = samplers.RepeatFactorTrainingSampler(
                    dataset, config, case["world"], rank, epoch["shuffle"]
                )
                sampler.set_epoch(epoch["epoch"])
                assert (list(sampler), len(sampler)) == (expected, len(expected))
                close(sampler.repeat_factors, case["factors"], 1e-5)


def pose_dataset(folder, case):
    def draws(scene):
        scene._shared.instances.scale = scene._shared.instances.scale * case["scale_mult"]
        scene._shared.instances.rotation[:] = case["rotation"]
        t.Flip()._mirror(scene, np.full(len(scene), case["flip"]))

    size = case["out_size"]
    steps = [
        t.Xy2Xyz(),
        t.Box2CS(size[0] / size[1]),
        Fixed(draws),
        t.Affine(size),
        t.InstanceOperate("gaussian", case["sigma"], case["heatmap_size"], size),
        t.BGR_Normalize([0] * 3, [1 / 255] * 3, to_rgb=True),
        t.ExtractTargetTensor(),
    ]
    files = write_inputs(folder, [case["input"]])
    return COCOInstanceDataset(*files, ["keypoints"], {}, t.Compose(steps), is_train=True)


def test_pose_targets(executor, tmp_path):
    for case in cases("instance", "cases"):
        dataset = pose_dataset(tmp_path, case)
        for target in load_targets(dataset, executor)[0], dataset[0][1]:
            close(target["keypoints"], array(case["heatmap"]), 1e-5)
            assert target["keypoints_weight"].ravel().tolist() == case["weight"]

        steps, dataset.transforms = dataset.transforms.transforms, None
        image, instance = t.Compose(steps[:2])(*dataset[0][:2])
        close(instance.center, case["center"])
        close(instance.scale, case["scale"])
        for step in steps[2:4]:
            image, instance = step(image, instance)
        close(instance.trans[:, :2], np.array(case["matrix"])[:, :2], 1e-4)
        close(instance.trans[:, 2], np.array(case["matrix"])[:, 2], 0.01)
        close(instance.keypoints.joints[:, :2], case["joints"], 0.01)
        assert instance.keypoints.joints_vis[:, 0].tolist() == case["visible"]


def test_pose_pixels(backend, tmp_path):
    for case in cases("instance", "cases"):
        (crop,) = load_all(pose_dataset(tmp_path, case), backend)[0][0]
        close(grid(crop), case["rgb_grid"], 1.0)
        if "image" in case:
            assert_levels(crop.permute(1, 2, 0), array(case["image"]), mean=1, worst=8)


def test_heatmap_edges(executor):
    for case in cases("instance", "heatmap_edges"):
        sizes = case["heatmap_size"], case["out_size"]
        plan = TargetPlan(
            ops=np.zeros((1, 0, 7), np.float32),
            object_starts=np.arange(2),
            keypoints=np.array([case["keypoints"]], np.float32),
            joint_labels=Heatmaps(size_wh=sizes[0], image_wh=sizes[1], sigma=case["sigma"]),
        )
        results = run_targets(plan, executor)
        direct = HeatMapKeypoints(case["keypoints"]).make_heatmap("gaussian", case["sigma"], *sizes)
        for maps, weights in (results["heatmaps"], results["weights"]), direct:
            close(maps, array(case["heatmap"]), 1e-5)
            assert weights.ravel().tolist() == case["weight"]


@both_conventions
def test_detection_batches(to_remove, backend, tmp_path):
    for case in cases("detection_batches", "cases"):
        expected, flips = case["expected"][str(to_remove)], np.array(case["flips"])
        steps = [
            t.Resize(case["min_size"], case["max_size"], to_remove=to_remove),
            Fixed(lambda scene, flips=flips: scene.where(flips[: len(scene)]).mirror()),
            t.ToTensor(),
            t.Normalize(case["mean"], case["std"], case["mode"]),
        ]
        files = write_inputs(tmp_path, case["inputs"])
        dataset = COCODataset(
            *files, ["bbox"], {}, t.Compose(steps), True, False, to_remove=to_remove
        )
        ((images, targets, _),) = load_all(dataset, backend, size_divisible=case["size_divisible"])
        assert list(images.tensors.shape) == expected["shape"]
        assert [list(size) for size in images.image_sizes] == expected["image_sizes"]
        for loaded in targets, load_targets(dataset, "emulated"):
            for target, boxes in zip(loaded, expected["boxes"], strict=True):
                close(target["bbox"].tensor, boxes)
        level = np.reshape(case["std"], (3, 1, 1)) * (1 if "255" in case["mode"] else 255)
        for image, padded, blocks in zip(images, images.tensors, expected["grids"], strict=True):
            close(grid(image) * level, blocks * level, 1.0)
            assert (
                not padded[:, image.shape[1] :].any() and not padded[:, :, image.shape[2] :].any()
            )
        if "tensors" in expected:
            whole = array(expected["tensors"])
            assert_levels(images.tensors.numpy() * level, whole * level, mean=1, worst=3)


def test_masks_drawn_at_the_output_size(executor, tmp_path):
    as_pixels = {"mask": {"mask_format": "mask"}}
    for case in cases("masks", "polygons"):
        for names, key in ((), "raster"), (("resize", "hflip"), "raster_resize_hflip"):
            loaded = edited_target(tmp_path, case, "mask", 0, executor, *names, fields=as_pixels)
            assert_masks(loaded.instances.masks, case["expected"]["0"][key])


def test_rle_masks(executor, tmp_path):
    for case, source in zip(cases("masks", "binary"), cases("masks", "polygons"), strict=True):
        records = [{"segmentation": rle} for rle in source["expected"]["1"]["raster"]]
        given = {"size": resolve(case["input"])[0], "anns": records}
        case = {**case, "input": given, "crop_box": [round(side) for side in case["crop_box"]]}
        for name in "hflip", "crop", "resize":
            loaded = edited_target(tmp_path, case, "mask", 1, executor, name)
            assert_masks(loaded.instances.masks, case[name], exact=name != "resize")


def test_label_maps(executor, tmp_path):
    for case in cases("labelmaps", "maps"):
        labels = np.array(case["labels"], np.uint8)
        size = labels.shape[::-1]
        for kind in Parsing, SemanticSegmentation:
            maps = kind(labels, size, case["flip_map"])
            assert maps.resize(case["resize_to"])._maps[0].tolist() == case["resize"]
            assert maps.transpose(0)._maps[0].tolist() == case["hflip"]
        (tmp_path / "parsing").mkdir(exist_ok=True)
        (tmp_path / "img").mkdir(exist_ok=True)
        Image.fromarray(labels).save(tmp_path / "parsing/1.png")
        given = {**case, "input": {"size": size, "anns": [{"parsing": "1.png"}]}}
        options = {"flip_map": case["flip_map"], "seg_root": tmp_path / "parsing"}
        for kind in "parsing", "semseg":
            for name in "resize", "hflip":
                loaded = edited_target(
                    tmp_path / "img", given, kind, 0, executor, name, fields={kind: options}
                )
                assert getattr(loaded, kind)[0].tolist() == case[name]


def test_densepose(tmp_path):
    write_uv_tables(tmp_path)
    keys = "dp_x", "dp_y", "dp_I", "dp_U", "dp_V"
    for case in cases("labelmaps", "densepose"):
        entry = [case["ann"][key] for key in (*keys, "dp_masks")]
        uvs = DenseposeUVs([entry], (64, 48), uv_root=tmp_path)
        for held, expected, mask in [
            (uvs, case["ann"], case["mask"]),
            (uvs.transpose(0), case["hflip"], case["hflip"]["mask"]),
        ]:
            points, parts = held.to_tensors()
            close(points[0, :, : len(entry[0])], [expected[key] for key in keys])
            np.testing.assert_array_equal(parts[0], array(mask))


def test_image_folder(tmp_path):
    for number, case in enumerate(cases("datasets", "image_folder")):
        root = tmp_path / str(number)
        for name in case["files"]:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).touch()
        (root / "map.txt").write_text("\n".join(case["class_map"] or []))
        dataset = ImageFolderDataset(
            root, "", ["cls"], {}, class_map="map.txt" * bool(case["class_map"])
        )
        assert dataset.class_to_idx == case["class_to_idx"]
        assert dataset.samples == [(str(root / name), label) for name, label in case["samples"]]


def test_ssd_geometry(executor, tmp_path):
    for case in cases("ssd", "geometry"):

        def crop_and_expand(scene, case=case):
            width, height = resolve(case["input"])[0]
            window = case["crop"] or [0, 0, width, height]
            placed = case["expand"] or [0, 0, window[2] - window[0], window[3] - window[1]]
            draws = (
                np.tile(values, (len(scene), 1)) for values in (window, placed[:2], placed[2:])
            )
            t.SSD_CROP_EXPAND()._apply(scene, *draws)

        def mirror(scene, case=case):
            t.SSD_Mirror()._mirror(scene, np.full(len(scene), case["mirror"]))

        steps = [t.SSD_Init(), Fixed(crop_and_expand), Fixed(mirror), t.SSD_Resize((30, 20), False)]
        files = write_inputs(tmp_path, [case["input"]])
        for count, size, boxes, atol in (
            (2, case["size"], "boxes", 1e-3),
            (4, (30, 20), "final", 1e-5),
        ):
            transforms = t.Compose([*steps[:count], t.SSD_ToTensor()])
            dataset = COCODataset(
                *files, ["bbox"], {}, transforms, False, False, False, False, to_remove=1
            )
            for target in load_targets(dataset, executor)[0], dataset[0][1]:
                assert (target.size, len(target)) == (tuple(size), len(case["keep"]))
                close(target["bbox"].tensor, case[boxes], atol)


def test_ssd_distort(backend, tmp_path):
    for case in cases("ssd", "distort"):
        neutral = {"brightness": 0, "contrast": 1, "hue": 0, "saturation": 1}
        draws = {key: value if case[key] is None else case[key] for key, value in neutral.items()}

        def distort(scene, draws=draws):
            t.SSD_Distort()._distort(scene, **{k: np.full(len(scene), v) for k, v in draws.items()})

        steps = [t.SSD_Init(), Fixed(distort)]
        direct, _ = t.Compose(steps)(pattern(*case["size"]))
        np.testing.assert_array_equal(direct, array(case["image"]))
        files = write_inputs(tmp_path, [{"size": case["size"], "anns": []}])
        dataset = COCODataset(*files, [], {}, t.Compose([*steps, t.SSD_ToTensor()]))
        (loaded,) = load_all(dataset, backend)[0][0]
        assert_levels(rgb(loaded)[..., ::-1], direct, mean=0 if backend == "opencv" else 2, worst=8)

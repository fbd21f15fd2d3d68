import copy
import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from openmmlab_helpers import assert_same
from torch.nn import functional

from pet_loader.generative import DataPreprocessor, DataSample, MattorPreprocessor

IMAGENET = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}
MODES = "constant", "reflect", "replicate", "circular"


def pixels(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(0, 256, shape, generator=generator, dtype=torch.uint8)


@given(
    sizes=st.lists(st.tuples(st.integers(7, 12), st.integers(7, 12)), min_size=1, max_size=3),
    leading=st.sampled_from([(1,), (3,), (4,), (2, 3)]),
    form=st.sampled_from(["tensor", "list", "dict"]),
    source=st.sampled_from(["bgr", "rgb", None]),
    settings=st.fixed_dictionaries(
        {
            "output_channel_order": st.sampled_from(["RGB", "BGR", None]),
            "pad_mode": st.sampled_from(MODES),
            "pad_size_divisor": st.sampled_from([1, 3, 4]),
            "stack_data_sample": st.booleans(),
        }
    ),
    norm=st.sampled_from([{}, IMAGENET, {"mean": None, "std": None}]),
)
def test_destruct_undoes_forward(sizes, leading, form, source, settings, norm):
    channels = leading[-1]
    module = DataPreprocessor(**settings, **(norm if channels == 3 else {}), data_keys=None)
    sizes = sizes[:1] * len(sizes) if form == "tensor" else sizes
    bgr = [pixels(*leading, *size, seed=seed) for seed, size in enumerate(sizes)]
    is_rgb = source == "rgb" and channels > 1
    given = [image[..., [2, 1, 0, 3][:channels], :, :] if is_rgb else image for image in bgr]
    facts = {"img_channel_order": source} if source and channels > 1 else {}
    inputs = torch.stack(given) if form == "tensor" else {"img": given} if form == "dict" else given
    result = module({"inputs": inputs, "data_samples": [DataSample(metainfo=facts) for _ in bgr]})
    outputs = result["inputs"]["img"] if form == "dict" else result["inputs"]
    assert not any(side % module.pad_size_divisor for side in outputs.shape[-2:])
    restored = module.destruct(outputs, result["data_samples"], same_padding=False)
    assert_same([image.float() for image in restored], [image.float() for image in bgr], 1e-3)
    assert_same(module.destruct(outputs, result["data_samples"])[0], restored[0])


@pytest.mark.parametrize("mode", MODES)
def test_a_tensor_is_padded_after_normalising_and_a_list_before(mode):
    module, batch = DataPreprocessor(pad_size_divisor=4, pad_mode=mode), pixels(2, 3, 5, 7)
    expected = functional.pad((batch - 127.5) / 127.5, (0, 1, 0, 3), mode)
    assert_same(module({"inputs": batch})["inputs"], expected)
    expected = (functional.pad(batch.float(), (0, 1, 0, 3), mode) - 127.5) / 127.5
    result = module({"inputs": list(batch)})
    assert_same(result["inputs"], expected)
    assert_same(result["data_samples"].padding_size, [[0.0, 3.0, 1.0]] * 2)


@pytest.mark.parametrize("stacked", [True, False])
def test_fields_are_normalised_only_in_training_and_the_caller_keeps_its_own(stacked):
    module = DataPreprocessor(
        **IMAGENET,
        output_channel_order="RGB",
        data_keys=["none", "gt_img"],
        stack_data_sample=stacked,
    )
    data = {"inputs": [pixels(3, 4, 4)], "data_samples": [DataSample(gt_img=pixels(3, 4, 4))]}
    before, train, test = copy.deepcopy(data), module(data, True), module(data)
    (trained,), (tested,) = (
        r["data_samples"].split() if stacked else r["data_samples"] for r in (train, test)
    )
    assert_same(trained.gt_img, train["inputs"][0])
    assert_same([tested.gt_img, test["inputs"]], [pixels(3, 4, 4), train["inputs"]])
    orders = trained.gt_img_output_channel_order, tested.gt_img_output_channel_order
    assert orders == ("RGB", "BGR") and tested.gt_img_mean.shape == (3, 1, 1)
    assert_same(data, before)
    outputs = torch.full((1, 3, 2, 2), 300.0)
    assert DataPreprocessor(None, None).destruct(outputs).max() == 255 < outputs.min()


def test_results_stay_valid_while_they_are_held():
    module = DataPreprocessor(**IMAGENET)
    batches = [pixels(2, 3, 256, 256, seed=seed) for seed in range(3)]  # large ones are recycled
    rows = [module({"inputs": batch})["inputs"][1] for batch in batches]
    assert_same(rows, [(batch[1] - module.mean) / module.std for batch in batches])


def test_other_inputs_pass_and_their_keys_belong_to_one_instance():
    inputs = [{"noise": torch.ones(2), "tag": "a", "label": torch.ones(1)}] * 3
    result = DataPreprocessor(non_image_keys="label", non_concatenate_keys="tag")(
        {"inputs": inputs}
    )
    expected = {"noise": torch.ones(3, 2), "tag": "a", "label": torch.ones(3, 1)}
    assert_same(result, {"inputs": expected, "data_samples": None})
    with pytest.raises(ValueError, match="tag must be a list of tensors"):
        DataPreprocessor()({"inputs": inputs})


def test_the_views_choose_the_axis_of_mean_and_std():
    module = DataPreprocessor(**IMAGENET, input_view=[1, 1, 1, -1], output_view=[-1])
    batch = pixels(1, 5, 4, 3)
    outputs = module({"inputs": batch})["inputs"]
    assert_same(outputs, (batch - module.mean.flatten()) / module.std.flatten())
    assert_same(module.destruct(outputs), batch.float(), 1e-3)


@pytest.mark.parametrize("moved", [True, False])
def test_no_value_is_read_back_from_the_device(moved):
    # Reading a meta tensor, or mixing it with one on the host, is an error.
    module, image = MattorPreprocessor(), pixels(3, 4, 6).to("cpu" if moved else "meta")
    samples = [DataSample(trimap=image[:1], gt_fg=image)]
    result = (module.to("meta") if moved else module)(
        {"inputs": [image], "data_samples": samples}, True
    )
    restored = module.destruct(result["inputs"][:, :3], result["data_samples"])
    assert result["inputs"].is_meta and result["data_samples"].gt_fg.is_meta and restored.is_meta
    assert not module.state_dict()
    with pytest.raises(NotImplementedError, match="meta"):
        MattorPreprocessor().cpu()({"inputs": [image.to("meta")], "data_samples": samples})


@pytest.mark.parametrize("stacked", [True, False])
@pytest.mark.parametrize(("how", "scale"), [("rescale_to_zero_one", 255), ("as-is", 1)])
def test_matting_appends_the_trimap(stacked, how, scale):
    image, trimap = pixels(3, 4, 6), pixels(1, 4, 6, seed=1)
    data = {"inputs": [image] * 2, "data_samples": [DataSample(trimap=trimap, gt_alpha=trimap)] * 2}
    module = MattorPreprocessor(proc_trimap=how, stack_data_sample=stacked)
    result = module(data, training=True)
    expected = torch.cat([(image.flip(0) - module.mean) / module.std, trimap / scale])
    assert_same(result["inputs"], torch.stack([expected] * 2))
    sample = (result["data_samples"].split() if stacked else result["data_samples"])[1]
    assert_same([sample.trimap, sample.gt_alpha], [trimap, trimap / 255])
    with pytest.raises(ValueError, match="batches of 1"):
        module(data)
    with pytest.raises(ValueError, match="needs a trimap"):
        module({"inputs": [image]})


@pytest.mark.parametrize(
    ("settings", "inputs", "facts", "message"),
    [
        ({"std": None}, None, {}, "both mean and std"),
        ({"std": 0}, None, {}, "std takes a number above 0"),
        ({"pad_mode": "wrap"}, None, {}, "pad_mode takes one of"),
        ({}, "text", {}, "inputs are a tensor"),
        ({}, [pixels(4, 4)], {}, "must hold"),
        ({}, pixels(2, 3, 4, 4), {}, "1 data samples for 2 images"),
        (IMAGENET, pixels(1, 1, 4, 4), {}, "for 3 channels"),
        ({}, pixels(1, 3, 4, 4), {"img_color_type": "grayscale"}, "has 3 channels"),
        ({"output_channel_order": "RGB"}, pixels(3, 4, 4), {"img_channel_order": "hsv"}, "'hsv'"),
        ({"pad_size_divisor": 8, "pad_mode": "reflect"}, [pixels(3, 4, 4)], {}, "too small"),
        (
            {"pad_size_divisor": 8},
            {"a": [pixels(3, 4, 4)], "b": [pixels(3, 5, 4)]},
            {},
            "different",
        ),
    ],
)
def test_bad_input_is_named(settings, inputs, facts, message):
    with pytest.raises(ValueError, match=message):
        DataPreprocessor(**settings)(
            {"inputs": inputs, "data_samples": [DataSample(metainfo=facts)]}
        )


@pytest.mark.parametrize("rows", [[0, 1, 2], [1, 2], [2, 0], [1, 1]])
def test_samples_stack_and_split(rows):
    batch = pixels(3, 1, 2, 2)
    samples = [DataSample(img=batch[i], name=str(i), metainfo={"t": torch.ones(i)}) for i in rows]
    stacked = DataSample.stack(samples)
    assert (stacked.img.data_ptr() == batch[rows[0]].data_ptr()) == (rows in ([0, 1, 2], [1, 2]))
    stacked = pickle.loads(pickle.dumps(stacked)).to("cpu")
    assert_same([stacked.img, stacked.name], [batch[rows], list(map(str, rows))])
    assert_same(stacked.split(), samples)
    assert len(stacked) == len(rows) and "t" in stacked and stacked.keys() == ["img", "name"]
    with pytest.raises(ValueError, match=r"\['name', 't'\]"):
        DataSample.stack([samples[0], DataSample(img=batch[0])])
    with pytest.raises(AttributeError, match="metainfo"):
        stacked.t = 1

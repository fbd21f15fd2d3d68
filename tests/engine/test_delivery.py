"""Delivered targets are tensors in their own right, on every device."""

import io
import pickle

import pytest
import torch
from comparing import plain, tensors_in

FORMS = [
    ("keypoint_rcnn", {"MODEL__HAS_MASK": True}),
    ("mask_rcnn", {"DATA__FORMAT__TARGET": "boxlist", "DATA__FORMAT__MASK": "mask"}),
    ("mask_rcnn", {"DATA__FORMAT__TARGET": "torchvision"}),
    ("pose_heatmap", {}),
    ("parsing", {}),
    ("reid", {}),
]
each_form = pytest.mark.parametrize(("name", "keys"), FORMS)


@each_form
def test_a_target_is_saved_and_pickled_at_its_own_size(name, keys, backend, make_loader):
    images, (_, target, *_), _ = next(iter(make_loader(name, backend, **keys)))
    torch.save(target, file := io.BytesIO())
    saved = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    torch.testing.assert_close(plain(saved), plain(target), atol=0, rtol=0)
    tensors = [images.tensors, *tensors_in(target)]
    assert [tensor.untyped_storage().nbytes() for tensor in tensors] == [
        tensor.nbytes for tensor in tensors
    ]
    assert len(pickle.dumps(target)) < 1.1 * sum(tensor.nbytes for tensor in tensors[1:]) + 4000


@each_form
def test_changing_a_target_in_place_leaves_the_others_alone(name, keys, backend, make_loader):
    batches = iter(make_loader(name, backend, **keys))
    (images, (first, second, *_), _), (later_images, *_) = next(batches), next(batches)
    watched = [images.tensors, *tensors_in(second)]
    before = [tensor.clone() for tensor in watched]
    weights = [torch.ones((), device=tensor.device, requires_grad=True) for tensor in watched]
    loss = sum((weight * tensor).sum() for weight, tensor in zip(weights, watched, strict=True))
    for tensor in later_images.tensors, *tensors_in(first):
        tensor.fill_(77)
    loss.backward()
    torch.testing.assert_close(watched, before, atol=0, rtol=0)
    sums = [tensor.float().sum() for tensor in before]
    torch.testing.assert_close([weight.grad for weight in weights], sums)


def test_clipping_one_images_boxes_keeps_backward_through_anothers_labels(backend, make_loader):
    _, (first, second, *_), _ = next(iter(make_loader("faster_rcnn", backend)))
    labels = second["label"].tensor
    scores = torch.zeros(len(labels), 3, device=labels.device, requires_grad=True)
    loss = torch.nn.functional.cross_entropy(scores, labels)
    first.clip_to_image(remove_empty=False)
    loss.backward()
    assert scores.grad.argmin(dim=1).tolist() == labels.tolist()

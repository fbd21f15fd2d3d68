"""A model with structures of its own, as Pet's and maskrcnn-benchmark's have."""

import pytest

from pet_loader import ClassAdapter


class Record:
    def __init__(self, *arguments):
        self.arguments, self.fields = arguments, {}

    def add_field(self, name, value):
        self.fields[name] = value

    __setitem__ = add_extra_data = add_field


ImageList, BoxList, Container, Label, Keypoints, Masks = (type(n, (Record,), {}) for n in "ABCDEF")
CLASSES = {
    "image_list": ImageList,
    "box_list": BoxList,
    "image_container": Container,
    "label": Label,
    "keypoints": Keypoints,
    "segmentation_mask": Masks,
}


def model(images, targets):
    if not isinstance(images, ImageList) or not all(isinstance(t, BoxList) for t in targets):
        raise TypeError("not my classes")
    return sum(len(target.fields["labels"]) for target in targets)


def test_a_model_that_checks_isinstance_takes_the_batches(backend, make_loader):
    keys = {"backend": backend, "DATA__FORMAT__TARGET": "boxlist"}
    ours = list(make_loader(**keys))
    with pytest.raises(TypeError, match="not my classes"):
        model(*ours[0][:2])
    adapted = make_loader(
        options={"adapter": ClassAdapter(image_list=ImageList, box_list=BoxList)}, **keys
    )
    assert [model(*batch[:2]) for batch in adapted] == [sum(map(len, batch[1])) for batch in ours]


def test_every_structure_is_rebuilt_on_the_same_tensors(make_loader):
    batch = next(iter(make_loader("keypoint_rcnn", MODEL__HAS_MASK=True)))
    ours = batch[1][0]
    ours.add_extra_data("note", 5)
    images, (target, *_), idxs = ClassAdapter(**CLASSES)(batch)
    assert images.arguments[0] is batch[0].tensors and idxs is batch[2]
    assert isinstance(target, Container) and target.arguments == (ours.size,)
    assert [type(value) for value in target.fields.values()] == [
        Label,
        BoxList,
        Masks,
        Keypoints,
        int,
    ]
    assert target.fields["label"].arguments[1] is ours["label"].tensor
    assert target.fields["bbox"].arguments[0] is ours["bbox"].tensor
    assert target.fields["keypoints"].arguments[0] is ours["keypoints"].keypoints
    polygons, size, mode = target.fields["mask"].arguments
    assert (size, mode) == (ours.size, "poly")
    assert polygons == [[ring.tolist() for ring in one.polygons] for one in ours["mask"].instances]

"""The members of upstream's classes that ours lack, so that an override would have no effect."""

from typing import Any, Self

from pet_loader._base.user_code import is_users, refuse_uncalled

UNCALLED = {
    "BaseDataset": "_copy_without_annotation _get_serialized_subset _get_unserialized_subset "
    "_join_prefix _load_metainfo _serialize_data",
    "BasicConditionalDataset": "_compat_classes _find_samples extra_repr is_valid_file",
    "CIFAR10": "_check_integrity _load_meta base_folder meta test_list train_list",
    "ImageNet": "IMG_EXTENSIONS",
    "UnpairedImageDataset": "_load_domain_data_list",
    "Seg3DDataset": "_set_group_flag _update_palette get_label_mapping get_scene_idxs",
    "InfiniteSampler": "_indices_of_rank _infinite_indices",
    "Crop": "_crop",
    "FixedCrop": "_crop",
    "Flip": "_directions",
    "Resize": "_resize",
    "RandomNoise": "_apply_gaussian_noise _apply_poisson_noise _apply_random_noise",
    "KeyMapper": "_apply_transforms _map_input _map_output",
    "TransformBroadcaster": "scatter_sequence",
    "RandomChoice": "random_pipeline_index",
    "DataPreprocessor": "_destruct_norm_and_conversion _do_conversion _do_norm "
    "_parse_batch_channel_order _parse_channel_index _parse_channel_order _update_metainfo "
    "_preprocess_data_sample _preprocess_dict_inputs _preprocess_image_list "
    "_preprocess_image_tensor",
    "MattorPreprocessor": "_proc_batch_trimap",
    "LoadAnnotations3D": "_load_attr_labels _load_bboxes _load_bboxes_3d _load_bboxes_depth "
    "_load_kps _load_labels _load_labels_3d _load_masks _load_masks_3d _load_panoptic_3d "
    "_load_seg_map _load_semantic_seg_3d _poly2mask _process_masks",
    "GlobalRotScaleTrans": "_random_scale _rot_bbox_points _scale_bbox_points _trans_bbox_points",
    "RandomFlip3D": "_choose_direction _flip _flip_bbox _flip_keypoints _flip_on_direction "
    "_flip_seg_map _record_homography_matrix random_flip_data_3d",
    "PointSample": "_points_random_sampling",
    "LaserMix": "laser_mix_transform",
    "PolarMix": "polar_mix_transform",
    "Pack3DDetInputs": "INPUTS_KEYS INSTANCEDATA_2D_KEYS INSTANCEDATA_3D_KEYS SEG_KEYS "
    "_remove_prefix pack_single_results",
}


class ChecksHooks:
    """Refuses to make an object of a subclass that overrides one of `UNCALLED`."""

    _method_to_override: str  # what the error advises

    def __new__(cls, *_: Any, **__: Any) -> Self:
        thing = super().__new__(cls)
        if is_users(thing):
            hooks = " ".join(UNCALLED.get(base.__name__, "") for base in cls.__mro__[1:]).split()
            advice = f"Override {cls._method_to_override} instead."
            refuse_uncalled(thing, hooks, "OpenMMLab", advice)
        return thing

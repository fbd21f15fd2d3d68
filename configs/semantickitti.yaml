# Point-cloud segmentation on SemanticKITTI, as MMDetection3D configures it. See docs/toolboxes/pointcloud.md.
train_dataloader:
  batch_size: 8
  num_workers: 8
  persistent_workers: true
  sampler: {type: DefaultSampler, shuffle: true}
  dataset:
    type: SemanticKittiDataset
    data_root: data/semantickitti/
    ann_file: semantickitti_infos_train.pkl
    modality: {use_lidar: true, use_camera: false}
    ignore_index: 19
    backend_args: null
    metainfo: &metainfo
      classes: [car, bicycle, motorcycle, truck, bus, person, bicyclist, motorcyclist, road, parking, sidewalk,
                other-ground, building, fence, vegetation, trunck, terrian, pole, traffic-sign]
      max_label: 259
      seg_label_mapping: {0: 19, 1: 19, 10: 0, 11: 1, 13: 4, 15: 2, 16: 4, 18: 3, 20: 4, 30: 5, 31: 6, 32: 7, 40: 8, 44: 9,
                          48: 10, 49: 11, 50: 12, 51: 13, 52: 19, 60: 8, 70: 14, 71: 15, 72: 16, 80: 17, 81: 18, 99: 19,
                          252: 0, 253: 6, 254: 5, 255: 7, 256: 4, 257: 4, 258: 3, 259: 4}
    pipeline:
      - &points {type: LoadPointsFromFile, coord_type: LIDAR, load_dim: 4, use_dim: 4, backend_args: null}
      - &labels
        type: LoadAnnotations3D
        with_bbox_3d: false
        with_label_3d: false
        with_seg_3d: true
        seg_3d_dtype: np.int32
        seg_offset: 65536
        dataset_type: semantickitti
        backend_args: null
      - {type: PointSegClassMapping}
      - {type: PointSample, num_points: 0.9}
      - {type: RandomFlip3D, sync_2d: false, flip_ratio_bev_horizontal: 0.5, flip_ratio_bev_vertical: 0.5}
      - type: GlobalRotScaleTrans
        rot_range: [-0.78539816, 0.78539816]
        scale_ratio_range: [0.95, 1.05]
        translation_std: [0.1, 0.1, 0.1]
      - &pack {type: Pack3DDetInputs, keys: [points, pts_semantic_mask]}
val_dataloader:
  batch_size: 1
  num_workers: 8
  persistent_workers: true
  sampler: {type: DefaultSampler, shuffle: false}
  dataset:
    type: SemanticKittiDataset
    data_root: data/semantickitti/
    ann_file: semantickitti_infos_val.pkl
    modality: {use_lidar: true, use_camera: false}
    ignore_index: 19
    test_mode: true
    metainfo: *metainfo
    pipeline: [*points, *labels, {type: PointSegClassMapping}, *pack]

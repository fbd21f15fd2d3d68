# SiamFC++ on GOT-10k, in the keys of MegviiDetection/video_analyst. See docs/toolboxes/tracking.md.
data:
  exp_name: siamfcpp_alexnet-got
  exp_save: snapshots
  num_epochs: 20
  minibatch: 32
  num_workers: 32
  nr_image_per_epoch: 400000
  pin_memory: false
  datapipeline: {name: RegularDatapipeline}
  sampler:
    name: TrackPairSampler
    TrackPairSampler: {negative_pair_ratio: 0.1}
    submodules:
      dataset:
        names: [GOT10kDataset]
        GOT10kDataset: &got {ratio: 1.0, max_diff: 100, dataset_root: datasets/GOT-10k, subset: train}
        GOT10kDatasetFixed: *got
        LaSOTDataset: {ratio: 1.0, max_diff: 100, dataset_root: datasets/LaSOT, subset: train}
      filter:
        name: TrackPairFilter          # "" means no filter
        TrackPairFilter: {max_area_rate: 0.6, min_area_rate: 0.001, max_ratio: 10}
  transformer:
    names: [RandomCropTransformer]
    RandomCropTransformer: {max_scale: 0.3, max_shift: 0.4, x_size: 303}
  target:
    name: DenseboxTarget
    DenseboxTarget: {total_stride: 8, score_size: 17, x_size: 303, num_conv3x3: 3}

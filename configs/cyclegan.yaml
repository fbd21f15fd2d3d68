# CycleGAN on horse2zebra, as MMagic configures it. See docs/toolboxes/generative.md.
data_preprocessor: {type: DataPreprocessor, data_keys: [img_horse, img_zebra]}
train_dataloader:
  batch_size: 4
  num_workers: 4
  persistent_workers: true
  sampler: {type: InfiniteSampler, shuffle: true}
  dataset:
    type: UnpairedImageDataset
    data_root: ./data/cyclegan/horse2zebra
    pipeline:
      - &load_a {type: LoadImageFromFile, key: img_A, color_type: color}
      - &load_b {type: LoadImageFromFile, key: img_B, color_type: color}
      - type: TransformBroadcaster
        mapping: {img: [img_A, img_B]}
        auto_remap: true
        share_random_params: true
        transforms:
          - {type: Resize, scale: [286, 286], interpolation: bicubic}
          - {type: Crop, keys: [img], crop_size: [256, 256], random_crop: true}
      - {type: Flip, keys: [img_A], direction: horizontal}
      - {type: Flip, keys: [img_B], direction: horizontal}
      - &rename
        type: KeyMapper
        mapping: {img_horse: img_A, img_zebra: img_B}
        remapping: {img_horse: img_horse, img_zebra: img_zebra}
      - &pack {type: PackInputs, keys: [img_horse, img_zebra], data_keys: [img_horse, img_zebra]}
val_dataloader:
  batch_size: 4
  num_workers: 4
  persistent_workers: true
  sampler: {type: DefaultSampler, shuffle: false}
  dataset:
    type: UnpairedImageDataset
    data_root: ./data/cyclegan/horse2zebra
    test_mode: true
    pipeline:
      - *load_a
      - *load_b
      - type: TransformBroadcaster
        mapping: {img: [img_A, img_B]}
        auto_remap: true
        share_random_params: true
        transforms: {type: Resize, scale: [256, 256], interpolation: bicubic}
      - *rename
      - *pack

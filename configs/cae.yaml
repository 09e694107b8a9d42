# The autoencoder of Knyaz, Vygolov, Kniaz et al. (ICCV Workshops 2017), with the largest of its three codes.
network:
  kind: cae
  code_size: 64
pairs:
  frames: 8
  crop: 96
  points: 16
  picked_by: grid
  decoy_share: 0
  magnify: 1
  silhouette_share: 0
  # The published method has no warps and no sensor model. Its noise on the input and the code is the network's.
  views:
    {zoom: 1, tilt: 1, perspective: 0, turn: 0, blur: 0, gain: 1, gamma: 1, tone: 0,
     sensor: {pixel_noise: 0, stripes: 0, drift: 0, fixed_pattern: 0}}
  patches: {roll: 0, turn: 0, zoom: 1, tilt: 1, jitter: 0, bend: 0, parallax: 0}
fit:
  steps: 4000
  epoch_steps: 1000
  optimizer: adamw
  learning_rate: 0.005
  contrastive_weight: 0
  reconstruction_weight: 1
  precision: fp32

# The default: a steerable convolutional autoencoder on log-polar patches, trained contrastively.
# docs/training.md lists every key, with the defaults of those that are left out here.
network:
  kind: polar
  rings: 16
  sectors: 32
  radii: [2.5, 48]
  layers:
    - {channels: 16, kernel: [4, 4], stride: [2, 2], padding: 1}
    - {channels: 64, kernel: [3, 3], stride: [2, 2], padding: 1}
    - {channels: 64, kernel: [2, 3], stride: [2, 1]}
    - {channels: 128, kernel: [2, 1]}
  harmonics: [8, 10, 11, 10, 9, 7, 5, 4]
pairs:
  views: {zoom: 1.5, tilt: 1.3}
fit:
  steps: 3000
  optimizer: muon
  learning_rate: 0.03
  weight_decay: 0.05
  contrastive_weight: 1
  reconstruction_weight: 3
  reconstruction_share: 0.125

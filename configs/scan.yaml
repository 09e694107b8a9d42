# The default for point clouds: two cylinders about the normal, so that descriptors do not change as a cloud turns.
# docs/training.md lists every key, with the defaults of those that are left out here.
network:
  kind: cylinder
  shells:
    - {radius: 6, spacing: 1}
    - {radius: 16, spacing: 2.5}
  normal_radius: 4
  heights: 8
  rings: 4
  sectors: 16
  channels: [96, 160, 128]
  spectra: 96
  size: 96
fit:
  steps: 2000
  optimizer: muon
  learning_rate: 0.02
  weight_decay: 0.05
  contrastive_weight: 1
  contrastive_scale: 18
  reconstruction_weight: 0

# 3DMatch (Zeng et al., CVPR 2017), at its published width. On a CPU, set network.width to 0.125 or so.
network:
  kind: 3dmatch
  width: 1
pairs:
  voxel_size: 0.05
  fused: [1, 1]
  baseline: 1
  separation: 2
  scans: 384
  overlaps: 4
  points: 8
  prefer_relief: false
  slack: 0
  grids: {tilt: 45, jitter: 0, zoom: 1, noise: 0, shared_stretch: 1, mirror: true}
fit:
  steps: 3000
  optimizer: adamw
  learning_rate: 0.001
  contrastive_weight: 1
  contrastive_loss: margin
  reconstruction_weight: 0

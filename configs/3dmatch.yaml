# 3DMatch (Zeng et al., CVPR 2017), at its published width. On a CPU, set network.width to 0.125 or so.
network:
  kind: 3dmatch
  width: 1
pairs:
  depth_voxel_size: 0.05
  fused: [1, 1]
  baseline: 1
  separation: 2
  scans: 384
  generated_scenes: 100
  generated_share: 0.85
  overlaps: 8
  points: 4
  prefer_relief: false
  slack: 0
  grids: {tilt: 0, jitter: 0, zoom: 1, noise: 0, shared_stretch: 1, mirror: true}
fit:
  steps: 3500
  optimizer: muon
  learning_rate: 0.0015
  contrastive_weight: 1
  contrastive_loss: margin
  reconstruction_weight: 0

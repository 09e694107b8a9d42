# How the shipped `scan` model is trained: longer, and on many more generated scenes.
base: scan
pairs:
  scans: 900
  generated_scenes: 360
  generated_share: 0.75
  overlaps: 6
  points: 86
fit:
  steps: 16000
  epoch_steps: 1000
  weight_decay: 0.03

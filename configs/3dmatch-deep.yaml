# Shi's variant of 3DMatch: twelve convolutions and no pooling.
base: 3dmatch
network:
  kind: 3dmatch-deep

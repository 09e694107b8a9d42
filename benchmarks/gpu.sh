#!/usr/bin/env bash
# All that needs a GPU, with no Open3D or pycolmap. It needs the package, pytest and hypothesis.
#
#   benchmarks/gpu.sh DATA          the CUDA tests, then the benchmarks
#   benchmarks/gpu.sh DATA train    the published networks at full width, and the shipped models for longer
set -euo pipefail
data=$(realpath "$1")
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
"$python" -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'no CUDA device')"

if [ "${2:-}" != train ]; then
    "$python" -m pytest tests/test_cuda.py
    exec "$python" benchmarks/speed.py "$data" --device cuda
fi

run() { "$python" -m pointnet_desc "$@" --device cuda; }
for config in 3dmatch 3dmatch-deep scan-long; do
    run train "$data/rgbd/train" --config $config --steps 30000 --out runs/gpu/$config --resume
done
run evaluate "$data/rgbd/test/kitchen" --out runs/gpu/kitchen --overwrite \
    --model scan runs/gpu/{3dmatch,3dmatch-deep,scan-long}/model.safetensors
run train "$data/thermal/train" --steps 60000 --out runs/gpu/thermal --resume
run evaluate "$data/thermal/house" --out runs/gpu/house --overwrite --model thermal runs/gpu/thermal/model.safetensors

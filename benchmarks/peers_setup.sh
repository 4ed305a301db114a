#!/bin/sh
# Make the environment in which peers.py runs:  sh benchmarks/peers_setup.sh [DIRECTORY]
set -eu
root=$(dirname "$0")/..
target=${1:-$root/build/peers}
python3 -m venv "$target"
# torch comes first, so that nothing below chooses a build for us.
"$target/bin/pip" install torch==2.13.0
# mikit-learn asks for torchvision, which it does not need here and which brings CUDA along.
"$target/bin/pip" install --no-deps mikit-learn==1.0.6
"$target/bin/pip" install lightning torchmil==1.0.2 --editable "$root"

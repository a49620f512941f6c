#!/bin/sh
# Install peer loaders, in environments of their own because their pins conflict. All of them take 10 GB.
# Usage: benchmarks/install_peers.sh [torch | tfdata | mindspore | paddle | formats | flower | augment | spdl | documents | gpu ...]
set -eu
folder=${FEEDLINE_PEERS:-$(dirname "$0")/../.peers}
[ $# -gt 0 ] || set -- torch tfdata mindspore paddle formats flower augment spdl documents

for name; do
    case $name in
        # The second line is what FFCV imports; it is installed below without its own stale pins.
        torch) packages="torch torchvision h5py nvidia-dali-cuda130
            numba opencv-python-headless psutil tqdm assertpy fastargs terminaltables pytorch_pfn_extras" ;;
        gpu) packages="torch torchvision nvidia-nvimgcodec-cu13[all]" ;;
        tfdata) packages="tensorflow-cpu" ;;
        mindspore) packages="mindspore" ;;
        paddle) packages="paddlepaddle setuptools" ;;
        flower) packages="flwr-datasets" ;;
        augment) packages="torch torchvision timm albumentations" ;;
        formats) packages="torch torchvision webdataset datasets" ;;
        spdl) packages="torch spdl" ;;  # It needs FFmpeg's libraries, from the system.
        documents) packages="torch torchvision datasets transformers trl grain litdata" ;;
        *) echo "There is no environment called $name." >&2; exit 2 ;;
    esac
    echo "Installing $name in $folder"
    python3 -m venv "$folder/$name"
    # shellcheck disable=SC2086
    "$folder/$name/bin/pip" install --quiet $packages
    if [ "$name" = torch ] && ! "$folder/torch/bin/pip" install --quiet --no-deps ffcv; then
        echo "FFCV did not compile. On Debian it needs: g++ pkg-config libopencv-dev libturbojpeg0-dev" >&2
    fi
done

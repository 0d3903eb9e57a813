"""Frozen ResNet-18 embeddings of images, computed once and kept in privsub's cache."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from privsub._io.home import StrPath, cache_folder
from privsub._utils.files import atomic_path

WEIGHTS = "timm/resnet18.a1_in1k"


def embed(
    images: Any, files: Iterable[StrPath], *, weights: str = WEIGHTS, device: str = "auto"
) -> NDArray[np.float32]:
    """The 512 pooled features of each image. ``files`` are what the images were read from."""
    sources = [*map(Path, files), *filter(Path.is_file, [Path(weights)])]
    stats = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in sources]
    key = hashlib.sha256(repr((stats, images.shape, weights)).encode()).hexdigest()[:32]
    path = cache_folder(None, "embeddings") / f"{key}.npy"
    if not path.exists():
        from privsub.deep import FrozenEncoder

        encoder = FrozenEncoder("resnet18", weights=weights, device=device, verbose=True)
        features = encoder.fit_transform(images)
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            np.save(file, features)
    return np.load(path)

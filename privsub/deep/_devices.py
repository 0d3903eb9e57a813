"""Choosing a device and a precision, and keeping out the caller's seeds and defaults."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any, cast

import torch

from privsub._utils.memory import total_memory

HOST = torch.device("cpu")


def training_device(requested: str | torch.device) -> torch.device:
    """Resolve ``device=``, and refuse one that this machine lacks."""
    device = _parse(requested)
    if not _is_present(device):
        raise ValueError(
            f"device={requested!r} was asked for, but PyTorch sees {_count_gpus()} CUDA GPU(s). "
            "Pass device='auto' or 'cpu', or install a CUDA build of PyTorch and its driver."
        )
    return device


def inference_device(requested: str | torch.device) -> torch.device:
    """Resolve ``device=`` for a fitted model, which runs on the CPU where its GPU is absent."""
    device = _parse(requested)
    return device if _is_present(device) else HOST


def free_bytes(device: torch.device) -> float:
    """How much memory the device has left."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else total_memory()


def autocast_dtype(mixed_precision: bool | str, device: torch.device) -> torch.dtype | None:
    """The half-precision type to train in, or None for float32."""
    if device.type != "cuda":
        return torch.bfloat16 if mixed_precision and mixed_precision != "auto" else None
    if not mixed_precision:
        return None
    with torch.cuda.device(device):
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float16


def seed_generators(seed: int, device: torch.device) -> None:
    """Seed the CPU and ``device``; ``torch.manual_seed`` would reseed every other GPU too."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


def making_tensors_on(device: torch.device) -> AbstractContextManager[object]:
    """Override ``torch.set_default_device`` for a block.

    A default device slows every operation a little, so none is set unless the caller has set one.
    Then the caller's module may count on new tensors being where its weights are.
    """
    return nullcontext() if torch.get_default_device() == HOST else device


@contextmanager
def torch_defaults(device: torch.device) -> Iterator[None]:
    """Undo for a block the caller's default device and dtype, autocast and inference mode."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with (
            making_tensors_on(device),
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(device.type, enabled=False),
        ):
            yield
    finally:
        torch.set_default_dtype(dtype)


@contextmanager
def seeded(seed: int, device: torch.device = HOST) -> Iterator[None]:
    """Run a block from ``seed``, then put PyTorch's generators back as they were.

    New tensors are made on the host, so that one seed gives the same first weights anywhere.
    """
    with (
        torch_defaults(device),
        making_tensors_on(HOST),
        torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
    ):
        seed_generators(seed, device)
        yield


@contextmanager
def full_precision() -> Iterator[None]:
    """Keep a GPU from rounding float32 to TF32, as it does in convolutions by default.

    That would move a row's output by more than an exported file may differ from it. PyTorch has
    older and newer flags for this, and refuses to read the older ones once they disagree. So the
    older ones are set, which sets both, and afterwards each goes back to what it was.
    """
    cudnn, backends = torch.backends.cudnn, cast(Any, torch.backends)
    kinds = [backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul]
    newer = [kind.fp32_precision for kind in kinds]
    with ExitStack() as restore:
        for kind, precision in zip(kinds, newer, strict=True):
            restore.callback(setattr, kind, "fp32_precision", precision)
        with suppress(RuntimeError):
            restore.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
        with suppress(RuntimeError):
            restore.callback(
                torch.set_float32_matmul_precision, torch.get_float32_matmul_precision()
            )
            torch.set_float32_matmul_precision("highest")
        for kind in kinds:
            kind.fp32_precision = "ieee"
        yield


def _parse(requested: str | torch.device) -> torch.device:
    if requested == "auto":
        return torch.device("cuda" if _count_gpus() else "cpu")
    try:
        device = torch.device(requested)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N'; got {requested!r}.")
    return device


def _count_gpus() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _is_present(device: torch.device) -> bool:
    return device.type == "cpu" or (device.index or 0) < _count_gpus()

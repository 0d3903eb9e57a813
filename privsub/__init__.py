"""Hide a private label in features, keep them useful, and measure what still leaks."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from privsub.deep import DisPNet as DisPNet

__version__ = "0.1.0"

__all__: list[str] = []


def __getattr__(name: str) -> Any:
    if name == "DisPNet":
        from privsub.deep import DisPNet

        return DisPNet
    raise AttributeError(f"module 'privsub' has no attribute {name!r}")

"""The methods through which skl2onnx finds an estimator's converter, with nothing to register."""

import importlib
from collections.abc import Callable
from typing import ClassVar

from sklearn.utils.metaestimators import available_if


def transform_owner(cls: type) -> str:
    """The class whose ``transform`` runs, as ``"package.Class"``.

    A subclass with a ``transform`` of its own must not be exported as its parent.
    """
    owner = next((base for base in cls.__mro__ if "transform" in vars(base)), cls)
    return f"{owner.__module__.partition('.')[0]}.{owner.__name__}"


def _is_ours(estimator: object) -> bool:
    """These methods would hide any converter that a user registers for a class of their own."""
    return transform_owner(type(estimator)).startswith("privsub.")


class OnnxHooks:
    """Makes ``skl2onnx.to_onnx`` work on the estimator, and on a Pipeline that holds it."""

    # The converters import every estimator, so no estimator may import them: the top of the package
    # names them here. Only skl2onnx asks for them, so importing privsub loads nothing of ONNX.
    _onnx_converters: ClassVar[str]

    @available_if(_is_ours)
    def onnx_parser(self) -> Callable[..., object]:
        """For skl2onnx: the function that declares this step's output."""
        return importlib.import_module(self._onnx_converters).parser

    @available_if(_is_ours)
    def onnx_shape_calculator(self) -> Callable[..., None]:
        """For skl2onnx: the function that finds the shape of this step's output."""
        return importlib.import_module(self._onnx_converters).shape_calculator

    @available_if(_is_ours)
    def onnx_converter(self) -> Callable[..., None]:
        """For skl2onnx: the function that writes this step's nodes."""
        return importlib.import_module(self._onnx_converters).converter

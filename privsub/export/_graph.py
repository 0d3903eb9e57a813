"""Writing an ONNX graph as NumPy-like expressions, on single tensors and on tables of them.

A ``Tensor`` stands for a value that the graph will compute. Each operation on it adds a node, so a
converter reads like the NumPy code that it mirrors.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import count, groupby
from operator import itemgetter
from types import ModuleType
from typing import TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, inliner, numpy_helper, shape_inference
from sklearn.base import BaseEstimator

from privsub._input.types import Array
from privsub.report._certificate import Certificate

# The oldest that torch's exporter writes, and so the one that the most runtimes can read.
OPSET = 18
ML_DOMAIN = "ai.onnx.ml"
ML_OPSET = 3
# Matching text came later, so only a file that does it asks for more.
_REGEX_OPSET = 20
# onnx 1.17 cannot work out the type of these, which is that of the strict comparison.
_TYPED_AS = {"GreaterOrEqual": "Greater", "LessOrEqual": "Less"}
TEXT = np.dtype(object)

Operand: TypeAlias = "Tensor | Array | float"
Attribute: TypeAlias = int | str | Sequence[int] | Sequence[str]


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph, with a row for each row of the batch. ``shape`` is that of one row.

    An array or a number that meets a tensor becomes a constant of the tensor's dtype.
    """

    graph: "Graph"
    name: str
    dtype: np.dtype
    shape: tuple[int, ...]

    def apply(self, operator: str, *others: Operand, **attributes: Attribute) -> "Tensor":
        """An operator whose operands all have this tensor's dtype."""
        return self.graph.node(operator, [self, *map(self._like, others)], **attributes)

    def __add__(self, other: Operand) -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> "Tensor":
        return self.apply("Sub", other)

    def __mul__(self, other: Operand) -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> "Tensor":
        return self.apply("Div", other)

    def __matmul__(self, other: Operand) -> "Tensor":
        return self.apply("MatMul", other)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        return _ARRAY_API

    def astype(self, dtype: DTypeLike) -> "Tensor":
        if self.dtype == dtype:
            return self
        return self.apply("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def clip(self, low: Operand, high: Operand) -> "Tensor":
        """ONNX's own Clip takes one pair of limits, and these may differ by column."""
        return self.apply("Max", low).apply("Min", high)

    def positive_part(self) -> "Tensor":
        return self.apply("Max", 0.0)

    def row_sum(self) -> "Tensor":
        return self.graph.node("ReduceSum", [self, np.array([1])])

    def row_max(self) -> "Tensor":
        return self.graph.node("ReduceMax", [self, np.array([1])])

    def row_argmax(self) -> "Tensor":
        return self.apply("ArgMax", axis=1)

    def largest(self, n_values: int) -> "Tensor":
        """Each row's greatest values, in falling order."""
        return self.graph.node("TopK", [self, np.array([n_values])])

    def columns(self, positions: Sequence[int] | Array) -> "Tensor":
        if list(positions) == list(range(self.shape[0])):
            return self
        return self.graph.node("Gather", [self, np.array(positions, dtype=np.int64)], axis=1)

    def reshape(self, *shape: int) -> "Tensor":
        return self.graph.node("Reshape", [self, np.array([-1, *shape])])

    def replace(self, where: "Tensor", by: Operand) -> "Tensor":
        return self.graph.node("Where", [where, self._like(by), self])

    def pick(self, table: Array) -> "Tensor":
        """``table[self]``, for a tensor of positions."""
        return self.graph.node("Gather", [table, self])

    def matches(self, pattern: str) -> "Tensor":
        """Whether the whole of each text matches a regular expression."""
        self.graph.opsets[""] = _REGEX_OPSET
        return self.apply("RegexFullMatch", pattern=pattern)

    def finite(self, *, allow_nan: bool = False) -> "Tensor":
        """This tensor, with its rows refused where ``check_array`` would raise."""
        if allow_nan:
            self.graph.refuse(self.apply("Abs").apply("Equal", np.inf))
        else:
            self.graph.refuse((self - self).apply("IsNaN"))
        return self

    def _like(self, other: Operand) -> "Tensor | Array":
        return other if isinstance(other, Tensor) else np.asarray(other, dtype=self.dtype)


# As much of the array API as ``GeneralDesensitizer`` uses. Its reductions are all along a row.
_ARRAY_API = ModuleType("privsub_onnx")
vars(_ARRAY_API).update(
    sum=lambda x, axis, keepdims: x.row_sum(),
    max=lambda x, axis, keepdims: x.row_max(),
    argmax=lambda x, axis: x.row_argmax(),
    take=lambda table, positions, axis: positions.pick(table).reshape(table.shape[1]),
    clip=lambda x, low, high: x.apply("Max", low) if high is None else x.clip(low, high),
    exp=lambda x: x.apply("Exp"),
    sqrt=lambda x: x.apply("Sqrt"),
)


def side_by_side(parts: Sequence[Tensor]) -> Tensor:
    """``numpy.hstack``."""
    dtype = np.result_type(*(part.dtype for part in parts))
    first, *others = (part.astype(dtype) for part in parts)
    return first.apply("Concat", *others, axis=1) if others else first


class Graph:
    """The nodes and constants written so far. Names that it makes up start with ``prefix``."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._numbers = count()
        self._inputs: dict[str, Tensor] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._known: dict[Hashable, onnx.TensorProto] = {}
        self.opsets = {"": OPSET, ML_DOMAIN: ML_OPSET}
        # The steps that skl2onnx computes partly in float32.
        self.rounding_steps: list[str] = []
        self._refusals: list[Tensor] = []

    def refuse(self, where: Tensor) -> None:
        """A graph cannot raise, so a row with any true value here will come out as NaN.

        That is done at the very end, since an imputer or a tree would turn a NaN into an answer.
        """
        flat = where if len(where.shape) == 1 else where.reshape(math.prod(where.shape))
        self._refusals.append(flat)

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> Tensor:
        """Declare an input. Without a prefix they come first, so that no node takes their names."""
        self._inputs[name] = Tensor(self, name, np.dtype(dtype), tuple(shape))
        return self._inputs[name]

    def node(
        self, operator: str, operands: Sequence[Tensor | Array], **attributes: Attribute
    ) -> Tensor:
        """Add a node, and return its first output, whose dtype and shape ONNX works out."""
        names = []
        types = {}
        values = {}
        for operand in operands:
            if isinstance(operand, Tensor):
                names.append(operand.name)
                types[operand.name] = _describe(operand).type
                continue
            constant = self._constant(operand)
            names.append(constant.name)
            types[constant.name] = helper.make_tensor_type_proto(constant.data_type, operand.shape)
            if operand.dtype == np.int64:  # It may be an axis or a size, on which shapes depend.
                values[constant.name] = constant
        domain = "" if onnx.defs.has(operator) else ML_DOMAIN
        schema = onnx.defs.get_schema(
            _TYPED_AS.get(operator, operator), self.opsets[domain], domain
        )
        outputs = [self._new_name(operator) for _ in range(schema.min_output)]
        node = helper.make_node(operator, names, outputs, domain=domain)
        node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        self._nodes.append(node)
        found = shape_inference.infer_node_outputs(schema, node, types, values)[outputs[0]]
        dtype = helper.tensor_dtype_to_np_dtype(found.tensor_type.elem_type)
        shape = tuple(axis.dim_value for axis in found.tensor_type.shape.dim[1:])
        return Tensor(self, outputs[0], dtype, shape)

    def include(
        self, model: onnx.ModelProto, inputs: Sequence[Tensor], examples: Sequence[Array]
    ) -> list[Tensor]:
        """Copy in a model that another library wrote. ``examples`` shows what its outputs are."""
        graph = inliner.inline_local_functions(model).graph
        _adopt(graph, self._new_name("part") + "/")
        for tensor, port in zip(inputs, graph.input, strict=True):
            self._nodes.append(helper.make_node("Identity", [tensor.name], [port.name]))
        self._nodes.extend(graph.node)
        self._constants.extend(graph.initializer)
        for opset in model.opset_import:
            self.opsets.setdefault(opset.domain, opset.version)
        return [
            Tensor(self, port.name, example.dtype, example.shape[1:])
            for port, example in zip(graph.output, examples, strict=True)
        ]

    def finish(self, result: Tensor, name: str) -> onnx.ModelProto:
        """The model that gives ``result``, with only the nodes and inputs that it needs."""
        if self._refusals:
            refused = side_by_side(self._refusals).astype(np.float32).row_sum().astype(bool)
            result = result.replace(refused.reshape(*[1] * len(result.shape)), np.nan)
        while name in self._inputs:
            name += "_"
        nodes = [helper.make_node("Identity", [result.name], [name])]
        needed = {result.name}
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(name for part in _with_inner_nodes(node) for name in part.input)
        graph = helper.make_graph(
            nodes[::-1],
            "privsub",
            [_describe(tensor) for tensor in self._inputs.values() if tensor.name in needed],
            [_describe(Tensor(self, name, result.dtype, result.shape))],
            [constant for constant in self._constants if constant.name in needed],
        )
        domains = {part.domain for node in nodes for part in _with_inner_nodes(node)}
        opsets = [helper.make_opsetid(domain, self.opsets[domain]) for domain in sorted(domains)]
        version = helper.find_min_ir_version_for(opsets, ignore_unknown=True)
        return helper.make_model(graph, opset_imports=opsets, ir_version=version)

    def _constant(self, values: Array) -> onnx.TensorProto:
        """Equal constants are stored once, as a tree's tables are read at each of its levels."""
        content = tuple(values.flat) if values.dtype == TEXT else values.tobytes()
        key = (values.dtype, values.shape, content)
        if key not in self._known:
            self._known[key] = numpy_helper.from_array(values, self._new_name("constant"))
            self._constants.append(self._known[key])
        return self._known[key]

    def _new_name(self, stem: str) -> str:
        names = (f"{self._prefix}{stem}_{number}" for number in self._numbers)
        return next(name for name in names if name not in self._inputs)


def _describe(tensor: Tensor) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_value_info(tensor.name, element, ["rows", *tensor.shape])


def _with_inner_nodes(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """A node, and those in the body of a loop or a branch."""
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _with_inner_nodes(inner)


def _adopt(graph: onnx.GraphProto, prefix: str) -> None:
    """Prefix every name, in place. ``onnx.compose`` misses some in nested branches."""
    for part in [*graph.input, *graph.output, *graph.value_info, *graph.initializer, *graph.node]:
        part.name = part.name and prefix + part.name
        # torch notes the source file behind each node, which is not for the file's recipients.
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    for node in graph.node:
        # An empty name marks an operand that is left out.
        node.input[:] = [name and prefix + name for name in node.input]
        node.output[:] = [name and prefix + name for name in node.output]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _adopt(attribute.g, prefix)


# --------------------------------------------------------------------------------------------------
# What passes from one exported step to the next.

# The names of the steps that lead to a step, from the outside in.
Path: TypeAlias = tuple[str, ...]


class Unsupported(Exception):
    """Why a step cannot be exported. Whoever catches it adds which step that is."""


@contextmanager
def naming(step: BaseEstimator, path: Path) -> Iterator[None]:
    """Turn ``Unsupported`` into the error that the user sees."""
    try:
        yield
    except Unsupported as reason:
        name = type(step).__name__
        if path != (name,):
            name = f"The step {' > '.join(path)!r} ({name})"
        raise TypeError(f"{name} cannot be exported to ONNX: {reason}.") from reason.__cause__


@dataclass(frozen=True)
class Table:
    """Columns in blocks, since one tensor cannot hold both numbers and text; or a block of images.

    Only the columns of the user's own frame have ``names``. ``certificate`` is one whose bound
    covers all the columns together.
    """

    blocks: Sequence[Tensor]
    names: Sequence[str] | None = None
    certificate: Certificate | None = None

    @property
    def width(self) -> int:
        return sum(block.shape[0] for block in self.blocks)

    @property
    def has_text(self) -> bool:
        return any(block.dtype == TEXT for block in self.blocks)

    @cached_property
    def places(self) -> dict[str, list[int]]:
        """The positions that have each name. A column of vectors has several."""
        found: dict[str, list[int]] = {}
        for position, name in enumerate(self.names or ()):
            found.setdefault(name, []).append(position)
        return found

    def numbers(self) -> Tensor:
        """All the columns as one tensor."""
        if self.has_text:
            raise Unsupported("it is handed text, and can take only numbers. Encode the text first")
        return side_by_side(self.blocks)

    def each_column(self) -> list[Tensor]:
        return [block.columns([j]) for block in self.blocks for j in range(block.shape[0])]

    def select(self, positions: Sequence[int]) -> "Table":
        places = [(block, j) for block in self.blocks for j in range(block.shape[0])]
        runs = groupby((places[position] for position in positions), key=itemgetter(0))
        blocks = [block.columns([j for _, j in run]) for block, run in runs]
        names = None if self.names is None else [self.names[position] for position in positions]
        return Table(blocks, names)


def joined(tables: Sequence[Table]) -> Table:
    """Side by side. A certificate says nothing of columns that are released beside its own."""
    if len(tables) == 1:
        return tables[0]
    return Table([block for table in tables for block in table.blocks])

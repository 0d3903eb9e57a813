"""privsub's estimators inside skl2onnx's own conversion, which finds these by ``OnnxHooks``."""

from typing import TYPE_CHECKING

import numpy as np
import onnx
from onnx import helper, numpy_helper
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, guess_numpy_type
from sklearn.utils.validation import check_is_fitted

from privsub._compose.rows import check_holds_no_rows
from privsub.export._graph import TEXT, Graph, Table, Tensor
from privsub.export._steps import convert

if TYPE_CHECKING:
    from skl2onnx.common._container import ModelComponentContainer
    from skl2onnx.common._topology import Operator, Scope, Variable


def parser(scope: "Scope", inputs: list["Variable"]) -> list["Variable"]:
    """One output, also for DisPNet, which skl2onnx would otherwise take for a classifier."""
    return [scope.declare_local_variable("released", FloatTensorType())]


def shape_calculator(operator: "Operator") -> None:
    """The shape is known once the model is written, so that is done here, for ``converter``."""
    step = operator.raw_operator
    check_is_fitted(step)
    check_holds_no_rows(step)
    graph = Graph(prefix=f"{operator.outputs[0].full_name}/")
    columns = [_declare(graph, variable, step.n_features_in_) for variable in operator.inputs]
    result = convert(step, Table(columns), (type(step).__name__,)).numbers()
    kind = FloatTensorType if result.dtype == np.float32 else DoubleTensorType
    operator.outputs[0].type = kind([None, *result.shape])
    operator.privsub_model = graph.finish(result, operator.outputs[0].full_name)


def converter(scope: "Scope", operator: "Operator", container: "ModelComponentContainer") -> None:
    """Copy the model's constants and nodes into skl2onnx's graph."""
    model: onnx.ModelProto = operator.privsub_model
    versions = {opset.domain: opset.version for opset in model.opset_import}
    if container.target_opset < versions[""]:
        raise ValueError(
            f"{type(operator.raw_operator).__name__} needs target_opset={versions['']} or later; "
            f"got {container.target_opset}."
        )
    for constant in model.graph.initializer:
        values = numpy_helper.to_array(constant)
        # skl2onnx copies only a tensor's raw bytes, which text does not have.
        content = values.ravel() if values.dtype == TEXT else numpy_helper.from_array(values)
        container.add_initializer(constant.name, constant.data_type, values.shape, content)
    for node in model.graph.node:
        container.add_node(
            node.op_type,
            list(node.input),
            list(node.output),
            op_domain=node.domain,
            op_version=versions[node.domain],
            name=scope.get_unique_operator_name(node.op_type),
            **{one.name: helper.get_attribute_value(one) for one in node.attribute},
        )


def _declare(graph: Graph, variable: "Variable", n_features: int) -> Tensor:
    # After some steps skl2onnx does not know the width.
    shape = [size or n_features for size in variable.type.shape[1:]]
    dtype = np.dtype(guess_numpy_type(variable.type))
    tensor = graph.input(variable.full_name, TEXT if dtype.kind == "U" else dtype, shape)
    return tensor.astype(np.float64) if dtype.kind in "biu" else tensor

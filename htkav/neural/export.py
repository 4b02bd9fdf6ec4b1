"""Converting the encoder to and from ONNX. This module needs PyTorch.

The graph is written layer by layer. PyTorch's exporter takes many seconds, and OpenCV cannot run
the shape arithmetic that it emits for sequences of any length.
"""

from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from htkav.errors import HtkavError
from htkav.neural.inputs import CHANNEL_COUNT, IMAGE_SIZE
from htkav.neural.model import LipEncoder, TemporalBlock
from htkav.neural.network import BOTTLENECK_SIZE

_OPSET_VERSION = 17


def _get_weights(encoder: LipEncoder) -> dict[str, torch.Tensor]:
    return {name: values for name, values in encoder.state_dict().items() if values.ndim}


class _GraphBuilder:
    def __init__(self, encoder: LipEncoder) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._layer_names = {layer: name for name, layer in encoder.named_modules()}

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_layer(self, layer: nn.Module, values: str) -> str:
        name = self._layer_names[layer]
        weights = [f"{name}.{key}" for key, tensor in layer.state_dict().items() if tensor.ndim]
        attributes: dict[str, Any] = {}
        match layer:
            case nn.Conv1d() | nn.Conv2d():
                operator = "Conv"
                attributes = {
                    "kernel_shape": layer.kernel_size,
                    "strides": layer.stride,
                    "dilations": layer.dilation,
                    "pads": [*layer.padding, *layer.padding],
                }
            case nn.Linear():
                operator = "Gemm"
                attributes = {"transB": 1}
            case _:
                operator = {
                    nn.BatchNorm2d: "BatchNormalization",
                    nn.LayerNorm: "LayerNormalization",
                    nn.ReLU: "Relu",
                }[type(layer)]
        return self.add_node(operator, values, *weights, **attributes)


def export_encoder(encoder: LipEncoder) -> bytes:
    """Return the ONNX model from the `images` of one sequence to its `features`."""
    graph = _GraphBuilder(encoder)
    hidden = "images"
    for layer in encoder.convolutions:
        hidden = graph.add_layer(layer, hidden)
    hidden = graph.add_layer(encoder.embedding, graph.add_node("Flatten", hidden))
    axis = graph.add_node("Constant", value=numpy_helper.from_array(torch.tensor([0]).numpy()))
    for block in encoder.blocks:
        assert isinstance(block, TemporalBlock)
        channels = graph.add_node("Transpose", graph.add_layer(block.norm, hidden), perm=(1, 0))
        channels = graph.add_layer(block.convolution, graph.add_node("Unsqueeze", channels, axis))
        residual = graph.add_node(
            "Transpose", graph.add_node("Squeeze", channels, axis), perm=(1, 0)
        )
        hidden = graph.add_node("Add", hidden, graph.add_node("Relu", residual))
    graph.add_layer(encoder.bottleneck, graph.add_layer(encoder.norm, hidden))
    graph.nodes[-1].output[0] = "features"

    image_shape = ("frame_count", CHANNEL_COUNT, IMAGE_SIZE, IMAGE_SIZE)
    feature_shape = ("frame_count", BOTTLENECK_SIZE)
    model = helper.make_model_gen_version(
        helper.make_graph(
            graph.nodes,
            "lip_encoder",
            [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, image_shape)],
            [helper.make_tensor_value_info("features", onnx.TensorProto.FLOAT, feature_shape)],
            [numpy_helper.from_array(w.cpu().numpy(), n) for n, w in _get_weights(encoder).items()],
        ),
        opset_imports=[helper.make_opsetid("", _OPSET_VERSION)],
    )
    return model.SerializeToString()


def load_weights(encoder: LipEncoder, content: bytes) -> None:
    """Undo `export_encoder`."""
    tensors = onnx.load_from_string(content).graph.initializer
    stored = {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in tensors}
    for name, values in _get_weights(encoder).items():
        if name not in stored or stored[name].shape != values.shape:
            raise HtkavError(f"the initial network has other layers: {name} differs")
        values.copy_(stored[name])

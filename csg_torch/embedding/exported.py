"""A model in a file from `torch.export.save`.

`torch.export.load` unpickles parts of an archive without restriction, evaluates its shape expressions and guards as
Python, and loads any compiled library in it. So it is shown a new archive, of the graph and the raw tensors alone.
"""

import io
import json
import re
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx
from torch.export.passes import move_to_device_pass

from csg_torch.data.form import Form, resized
from csg_torch.embedding.modules import require_layer
from csg_torch.embedding.network import Model, weights_digest
from csg_torch.errors import InputError

_GRAPH = "models/model.json"
_TENSOR_LISTS = ("data/weights/model_weights_config.json", "data/constants/model_constants_config.json")
_EXAMPLES = "data/sample_inputs/model.pt"
_HEADERS = ("archive_format", "archive_version", "byteorder", ".data/version")
_SHAPE_EXPRESSION = re.compile(
    r"(?:(?:Symbol|Integer|Rational|Float|Add|Mul|Pow|M(?:ax|in|od)|PythonMod|(?:Floor|Ceil|Clean|IntTrue|FloatTrue)Div"
    r"|(?:Floor|Ceil|Trunc|Round)ToInt|ToFloat|Equality|Unequality|(?:Strict)?(?:Less|Greater)Than|And|Or|Not)\("
    r"|'(?:[a-z]{1,2}\d+|[-+.e\d]+)'|[a-z]+=(?:True|False|\d+)|true|false|[-\d), ])*"
)
_OPERATOR = re.compile(r"torch\.ops(?:\.\w+){2,3}|torch\.sym_\w+|_operator\.[a-z_]+|math\.\w+")


def exported_model(path: str, form: Form, layer: str | None, input_size: int | None, device: torch.device) -> Model:
    try:
        program = move_to_device_pass(torch.export.load(_plain_archive(path)), device)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:
        raise InputError(
            f"{path} is not a file from torch.export.save that PyTorch {torch.__version__} can read ({error})."
        ) from error
    inputs = [node.meta["val"] for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
    if len(inputs) != 1 or getattr(inputs[0], "ndim", 0) != 4 or not inputs[0].is_floating_point():
        raise InputError(f"{path} must take one argument: images as floats [n, C, H, W].")
    if any(_is_training(node) for node in program.graph.nodes):
        raise InputError(f"{path} was exported in training mode. Call model.eval() before torch.export.export.")
    batch, channels, height, width = (side if isinstance(side, int) else None for side in inputs[0].shape)
    if channels is not None and form.shape[0] not in (1, channels):
        raise InputError(f"{path} takes {channels} channels, but the images have {form.shape[0]}.")
    size = (height or input_size or form.shape[1], width or input_size or form.shape[2])
    if input_size and size != (input_size, input_size):
        raise InputError(f"input_size is {input_size}, but {path} takes only images of {size[1]}×{size[0]}.")
    module = program.module(check_guards=False)
    if layer is not None:
        _end_at(path, module, layer)

    def run(images: Tensor) -> Any:
        return module.forward(images.to(inputs[0].dtype).expand(-1, channels or -1, -1, -1).contiguous())

    digest = weights_digest([*program.state_dict.values(), *program.constants.values()])
    return Model(path, run, size, partial(resized, height=size[0], width=size[1]), digest, batch)


def _plain_archive(path: str) -> io.BytesIO:
    plain = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(plain, "w") as copy:
        root = source.namelist()[0].partition("/")[0]
        raw = set(_HEADERS)
        for name in (_GRAPH, *_TENSOR_LISTS):
            content = json.loads(source.read(f"{root}/{name}"), object_hook=partial(_checked, path))
            copy.writestr(f"model/{name}", json.dumps(content))
            for key, tensor in content.get("config", {}).items():
                if tensor["use_pickle"] or not re.fullmatch(r"(weight|tensor)_\d+", tensor["path_name"]):
                    raise InputError(f"{path} holds {key!r} as a pickle, which could run code. Export plain tensors.")
                raw.add(f"{Path(name).parent.as_posix()}/{tensor['path_name']}")
        for name in raw:
            copy.writestr(f"model/{name}", source.read(f"{root}/{name}"))
        copy.writestr(f"model/{_EXAMPLES}", b"")
    plain.seek(0)
    return plain


def _checked(path: str, entry: dict[str, Any]) -> dict[str, Any]:
    """One object of the archive's JSON, with nothing in it to evaluate, and on the CPU."""
    if "expr_str" in entry and not _SHAPE_EXPRESSION.fullmatch(entry["expr_str"]):
        raise InputError(f"{path} has a shape that is not plain arithmetic. Export it with fixed image sizes.")
    if "target" in entry and "inputs" in entry and not _OPERATOR.fullmatch(entry["target"]):
        raise InputError(f"{path} calls {entry['target']!r}, which is not a PyTorch operator.")
    if "guards_code" in entry:
        return entry | {"guards_code": []}
    return {"type": "cpu", "index": None} if entry.keys() == {"type", "index"} else entry


def _is_training(node: fx.Node) -> bool:
    """True for dropout that drops, and for batch norm by the batch, which would make an image depend on others."""
    schema = getattr(node.target, "_schema", None)
    given = dict(zip((argument.name for argument in schema.arguments), node.args, strict=False)) if schema else {}
    return bool((given.get("train") and given.get("p")) or (given.get("training") and given.get("running_mean")))


def _end_at(path: str, module: fx.GraphModule, layer: str) -> None:
    """Cuts the graph after the first call of the layer."""
    nodes = list(module.graph.nodes)
    inside = [
        [name for name, _ in node.meta.get("nn_module_stack", {}).values()] if node.op == "call_function" else None
        for node in nodes
    ]
    require_layer(path, layer, dict.fromkeys(name for names in inside for name in names or ()))
    last = next(at for at, names in enumerate(inside) if layer in (names or ()))
    for at in range(last, len(nodes)):
        if (names := inside[at]) is not None:
            if layer not in names:
                break
            last = at
    for node in reversed(nodes[last + 1 :]):
        module.graph.erase_node(node)
    module.graph.set_codegen(fx.graph.CodeGen())
    module.graph.output(nodes[last])
    module.recompile()

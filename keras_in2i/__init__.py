"""Register and translate images from several sensors. Keras loads on first use."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keras_in2i.data.config import Config
    from keras_in2i.data.dataset import Dataset
    from keras_in2i.data.modality import Modality
    from keras_in2i.data.transform import Transform
    from keras_in2i.inference.exporting import export
    from keras_in2i.inference.zoo import list_pretrained, load_pretrained
    from keras_in2i.workflows.building import build_model
    from keras_in2i.workflows.checking import check
    from keras_in2i.workflows.demonstration import demo
    from keras_in2i.workflows.evaluation import evaluate
    from keras_in2i.workflows.register_files import register_files
    from keras_in2i.workflows.training import train
    from keras_in2i.workflows.translate_files import translate_files

# Without it TensorFlow frees every large buffer, and pays page faults to get it back.
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")

__version__ = "0.1.0"
__all__ = [
    "Config",
    "Dataset",
    "Modality",
    "Transform",
    "build_model",
    "check",
    "demo",
    "evaluate",
    "export",
    "list_pretrained",
    "load_pretrained",
    "register_files",
    "train",
    "translate_files",
]

_HOMES = {
    "Config": "data.config",
    "Dataset": "data.dataset",
    "Modality": "data.modality",
    "Transform": "data.transform",
    "build_model": "workflows.building",
    "check": "workflows.checking",
    "demo": "workflows.demonstration",
    "evaluate": "workflows.evaluation",
    "export": "inference.exporting",
    "list_pretrained": "inference.zoo",
    "load_pretrained": "inference.zoo",
    "register_files": "workflows.register_files",
    "train": "workflows.training",
    "translate_files": "workflows.translate_files",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

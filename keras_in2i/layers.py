"""Importing this registers every custom class, so that `keras.saving.load_model` finds them."""

from keras_in2i.inference.registrar import Registrar
from keras_in2i.inference.translator import Translator
from keras_in2i.tensors.layers import InstanceNorm
from keras_in2i.tensors.warp import Warp

__all__ = ["InstanceNorm", "Registrar", "Translator", "Warp"]

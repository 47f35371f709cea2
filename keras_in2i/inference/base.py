"""What translators and registrars share: one float32 graph from raw units to raw units."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np

from keras_in2i.data.spec import Spec
from keras_in2i.tensors.holes import Tensor

Shapes = Mapping[str, tuple[int | None, ...]]


class SensorModel(keras.Model):
    """A trained model. `call` takes and returns dicts of (batch, height, width, bands) tensors."""

    network: keras.layers.Layer
    input_channels: Mapping[str, int]

    def __init__(self, spec: Spec, **kwargs: Any) -> None:
        super().__init__(**({"name": spec.config.method} | kwargs | {"dtype": "float32"}))
        self.spec = spec
        self.jit_compile = keras.backend.backend() == "jax"

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "spec": self.spec.model_dump_json()}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "SensorModel":
        return cls(**(config | {"spec": Spec.model_validate_json(config["spec"])}))

    def get_build_config(self) -> None:
        """The constructor builds everything."""

    def bind(self, inputs: Any) -> dict[str, Tensor]:
        """Check that `inputs` are named, since sensors of one shape cannot be told apart."""
        names = list(self.input_channels)
        if not isinstance(inputs, Mapping) or not inputs or not set(inputs) <= set(names):
            given = list(inputs) if isinstance(inputs, Mapping) else type(inputs).__name__
            raise ValueError(f"Inputs must be a dict with the keys {names}, but are {given}.")
        return {name: keras.ops.cast(value, "float32") for name, value in inputs.items()}


class Compiled:
    """Runs a function of named tensors on arrays. TensorFlow traces it once for all sizes."""

    def __init__(
        self, function: Callable[[dict[str, Tensor]], Any], shapes: Shapes, owner: keras.layers.Layer
    ) -> None:
        self._owner, self._is_jax = owner, keras.backend.backend() == "jax"
        if self._is_jax:
            import jax

            def stateless(weights: list[Tensor], inputs: dict[str, Tensor]) -> Any:
                with keras.StatelessScope(list(zip(owner.weights, weights, strict=True))):
                    return function(inputs)

            self._run = jax.jit(stateless)
        else:
            import tensorflow as tf

            specs = [tf.TensorSpec(shape) for shape in shapes.values()]
            traced = tf.function(lambda *x: function(dict(zip(shapes, x, strict=True))), autograph=False)
            concrete = traced.get_concrete_function(*specs)
            self._run = lambda inputs: concrete(*(tf.constant(inputs[name]) for name in shapes))

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Any:
        weights = [[weight.value for weight in self._owner.weights]] if self._is_jax else []
        return keras.tree.map_structure(np.asarray, self._run(*weights, dict(inputs)))

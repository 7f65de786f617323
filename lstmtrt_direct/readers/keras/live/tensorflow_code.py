"""Traces Keras code into a TensorFlow graph, in which each layer that the table has is one op."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import tensorflow as tf

from ...._errors import Error, Unsupported
from ....schema import Value
from ...tensorflow.embedded import Delegate, translate_function
from ..call import Context, MaskedValue
from .framework import flattened, mapped, mask_of
from .static_shapes import StaticShapes, Witness, as_tensor
from .traced import Code, Nesting, TableCall, code_failure


def trace(code: Code, context: Context) -> list[Value]:
    values = [value for x in code.inputs for value in (x.value, x.mask) if value is not None]
    tracer = _tracer(code, context)
    states = [getattr(layer, "states", None) for layer in code.owner._flatten_layers() if _is_stateful(layer)]
    taken = [getattr(state, "value", state) if not tf.is_tensor(state) else state for state in flattened(states)]
    return translate_function(tracer.function, values, tracer.delegates, context.states, taken)


def _tracer(code: Code, context: Context) -> "_Tracer":
    """With tensors for the dynamic sizes in `x.shape` if the code takes those, and else with None."""

    def attempt(shapes: StaticShapes) -> _Tracer:
        try:
            return _Tracer(code, context, shapes, converts_calls=False)
        except _NeedsAutoGraph:
            return _Tracer(code, context, shapes, converts_calls=True)

    tensors, witness = StaticShapes(as_tensor), Witness()
    try:
        return attempt(tensors)
    except Error:
        if not tensors.was_asked:
            raise
    with suppress(Error):
        attempt(StaticShapes(lambda tensor, axis: witness))
    if witness.was_compared:
        raise Unsupported(
            "the code branches on a dynamic size in x.shape; give example_inputs, whose size it then keeps"
        )
    return attempt(StaticShapes(lambda tensor, axis: None))


class _NeedsAutoGraph(Exception):
    """Keras 3 leaves Python's `if`, `for` and `len` on tensors to eager execution."""


class _Tracer:
    def __init__(self, code: Code, context: Context, shapes: StaticShapes, *, converts_calls: bool) -> None:
        self._code, self._context, self._shapes, self._converts_calls = code, context, shapes, converts_calls
        self._nesting = Nesting(code, context)
        self._graph: Any = None
        self._is_in_table_layer = False
        self._failure: Error | None = None  # kept, since Keras and AutoGraph wrap what is raised
        self.delegates: dict[str, Delegate] = {}
        self.function = self._traced()

    def _traced(self) -> Any:
        def run(*tensors: Any) -> list[Any]:
            self._graph = tf.compat.v1.get_default_graph()
            remaining, inputs = iter(tensors), []
            for x in self._code.inputs:
                inputs.append(next(remaining))
                if x.mask is not None:
                    inputs[-1]._keras_mask = next(remaining)
            with tf.variable_creator_scope(self._refuse_variable):
                return [tf.convert_to_tensor(y) for y in self._code.function(inputs)]

        run.autograph_info__ = None  # type: ignore[attr-defined]  # AutoGraph is for the layers' code, not for this
        specs = [
            tf.TensorSpec([size if isinstance(size, int) else None for size in value.shape], dtype)
            for x, own_type in zip(self._code.inputs, self._code.dtypes)
            for value, dtype in ((x.value, own_type), (x.mask, "bool"))
            if value is not None
        ]
        try:
            with self._code.describer.keras.intercepted(self._call), self._shapes.given():
                return tf.function(run).get_concrete_function(*specs)
        except Exception as error:  # the model's own code may raise anything
            is_python = isinstance(error, tf.errors.OperatorNotAllowedInGraphError) or "len is not well" in str(error)
            if is_python and not self._converts_calls:
                raise _NeedsAutoGraph from error
            raise self._failure or (error if isinstance(error, Error) else code_failure(error)) from error

    def _refuse_variable(self, create: Any, **settings: Any) -> None:
        self._failure = Error(
            f"the code makes the variable {settings.get('name')!r} as it runs, so some layer has no weights yet; "
            "call the model once on such inputs, and then load its weights"
        )
        raise self._failure

    def _call(self, layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any], proceed: Callable[[], Any]) -> Any:
        if self._is_in_table_layer:
            return proceed()
        # A loop's body or the user's own tf.function is another graph, which the TensorFlow reader takes as it is.
        is_ours = tf.compat.v1.get_default_graph() is self._graph
        with tf.init_scope():  # where weights can be read
            translation = self._code.describer.translation(layer) if is_ours and layer.built else None
        if translation is None:
            with self._nesting.inside(layer, kwargs), converted(layer) if self._converts_calls else nullcontext():
                return proceed()
        call = self._nesting.bound(layer, translation, args, kwargs)
        masks = [mask_of(tensor) for tensor in call.tensors()]
        # Keras's own call gives the shapes and masks that the code goes on with.
        self._is_in_table_layer = True
        try:
            outputs = proceed()
        finally:
            self._is_in_table_layer = False
        tensors = [*call.tensors(), *(mask for mask in masks if mask is not None)]
        real = [y for y in flattened(outputs) if y is not None]
        if not all(isinstance(y, tf.Tensor) for y in real) or any(isinstance(x, _COMPOSITES) for x in tensors):
            return outputs
        marked = tf.identity_n(real, name=layer.name.strip("_"))
        self.delegates[marked[0].op.name] = Delegate(
            [tf.convert_to_tensor(x).name for x in tensors],
            partial(self._translate, call, [mask is not None for mask in masks]),
            may_decline=not any(map(_is_stateful, layer._flatten_layers())),
        )
        for y, mark in zip(real, marked):
            if mask_of(y) is not None:
                mark._keras_mask = mask_of(y)
        remaining = iter(marked)
        return mapped(lambda y: None if y is None else next(remaining), outputs)

    def _translate(self, call: TableCall, are_masked: Sequence[bool], values: Sequence[Value]) -> list[Value]:
        masks = iter(values[len(are_masked) :])
        inputs = [MaskedValue(x, next(masks).cast("bool") if masked else None) for x, masked in zip(values, are_masked)]
        return [y.value for y in call.translate(self._context, inputs)]


_COMPOSITES = (tf.RaggedTensor, tf.SparseTensor)


def _is_stateful(layer: Any) -> bool:
    return bool(getattr(layer, "stateful", False)) and hasattr(layer, "cell")


@contextmanager
def converted(layer: Any) -> Iterator[None]:
    """AutoGraph rewrites the layer's code."""
    attributes, autograph = vars(layer), tf.__internal__.autograph
    own = attributes.get("call")
    attributes["call"] = autograph.tf_convert(layer.call, autograph.control_status_ctx())
    try:
        yield
    finally:
        if own is None:
            del attributes["call"]
        else:
            attributes["call"] = own

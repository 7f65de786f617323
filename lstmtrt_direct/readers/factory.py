"""A model that a function in the user's Python file returns."""

import os
import runpy
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .._errors import Error, located, require
from .formats import Format, detect, split_factory


def instantiated(source: Any, facts: Mapping[str, Any] | None = None) -> tuple[Any, tuple[str, ...]]:
    """The live model of a file.py:function, or of Keras weights whose `architecture` is one, and its files.

    Any other source is given back as it is. Call this once, because the function may draw other weights each time.
    """
    if not isinstance(source, str | os.PathLike):
        return source, ()
    architecture = (facts or {}).get("architecture")
    with located(str(source)):
        if factory := split_factory(source):
            return call_factory(*factory), (os.path.abspath(factory[0]),)
        if not isinstance(architecture, str | os.PathLike) or not (factory := split_factory(architecture)):
            return source, ()
        with located(str(architecture)):
            model = call_factory(*factory)
        _load_weights(model, Path(source))
    return model, (os.path.abspath(factory[0]), os.path.abspath(source))


def _load_weights(model: Any, path: Path) -> None:
    if not hasattr(model, "load_weights"):
        raise Error(f"the function of the fact architecture returns a {type(model).__name__}; return a Keras model")
    if not model.built:
        raise Error(
            "the function of the fact architecture returns a model with no weights yet; call the model once in it"
        )
    try:
        if detect(path) is Format.TENSORFLOW:
            _restore(model, path)
        else:
            model.load_weights(str(path))
    except Error:
        raise
    except Exception as error:  # Keras may raise anything
        reason = " ".join(str(error).split())[:300]
        raise Error(f"Keras cannot load these weights into the model ({type(error).__name__}: {reason})") from error


def _restore(model: Any, path: Path) -> None:
    """The model is a checkpoint's root, or one of the objects that a tf.train.Checkpoint was given."""
    from .tensorflow.files.checkpoint import Checkpoint
    from .tensorflow.files.framework import tensorflow
    from .tensorflow.files.locate import locate

    prefix = locate(path).prefix
    if prefix is None:
        raise Error("the fact architecture is for a file of weights alone, and this is a graph; leave it out")

    def restore(name: str) -> None:
        status = tensorflow().train.Checkpoint(**{name: model}).read(str(prefix))
        status.expect_partial().assert_existing_objects_matched()  # or it would pass over missing variables

    with ExitStack() as cleanup:
        root = Checkpoint(prefix, cleanup).objects()[0]
    fitting, failures = [], []
    for name in ("root", *(child.local_name for child in root.children)):
        try:
            restore(name)
        except (AssertionError, AttributeError, ValueError) as error:
            failures.append(error)
            continue
        if name == "root":
            return
        fitting.append(name)
    if len(fitting) > 1:
        raise Error(f"the checkpoint's {' and '.join(fitting)} all fit the model; restore one in your own function")
    if not fitting:
        raise failures[0]
    restore(fitting[0])  # later attempts may have assigned some variables


def call_factory(script: Path, function: str) -> Any:
    """What a function in a Python file returns. The file may import its neighbours."""
    if not script.is_file():
        raise Error(f"there is no file {script}")
    folder = str(script.resolve().parent)
    sys.path.insert(0, folder)
    try:
        defined = runpy.run_path(str(script), run_name=script.stem.replace(".", "_") + "_source")
        if not callable(defined.get(function)):
            own = [name for name, item in defined.items() if getattr(item, "__module__", "") == defined["__name__"]]
            raise Error(f"the file has no function {function!r}; it defines {', '.join(own) or 'none'}")
        return defined[function]()
    except Error:
        raise
    except (Exception, SystemExit) as error:  # the file's own code may raise anything
        if isinstance(error, ModuleNotFoundError) and error.name in ("torch", "tensorflow"):
            require(error.name, error.name, "running it")
        raise Error(f"running it fails: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)

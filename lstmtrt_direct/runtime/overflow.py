"""fp16 overflows in silence, so results that reach the host are looked at."""

from collections.abc import Sequence

import numpy as np

from .._errors import Error
from ..schema import Port
from ..schema.base import NDArray


class Overflow(Error):
    """An FP16 engine returned NaN or infinity for finite inputs. Only results that reach the host are checked.

    Examples:
        >>> layer = torch.nn.Linear(64, 64)
        >>> x = np.full((64, 64), 1e6, np.float32)
        >>> lt.simulate(layer, x, precision="fp16")(x)
        Traceback (most recent call last):
        lstmtrt_direct.runtime.overflow.Overflow: output 'output' holds ...
    """

    def __init__(self, message: str, outputs: Sequence[NDArray] = ()) -> None:
        super().__init__(message)
        self.outputs = tuple(outputs)  # for `verify`, which finds the layer


def check_overflow(ports: Sequence[Port], inputs: Sequence[NDArray], outputs: Sequence[NDArray]) -> None:
    """Minus infinity passes, since that is how masked scores are written."""
    for port, output in zip(ports, outputs):
        if not output.max(initial=0) < np.inf and all(np.isfinite(x).all() for x in inputs):
            raise Overflow(
                f"output {port.name!r} holds {output.max()} for finite inputs: a value has probably passed 65504, "
                "where fp16 ends. Build with precision='tf32' or 'fp32'; `verify` names the layer",
                outputs,
            )

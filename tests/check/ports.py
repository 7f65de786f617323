"""A stack of recurrent layers as someone would port it by hand, with a switch for each way of getting it wrong.

It computes on the weights as a framework stores them, and shares no code with the diagnosis.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lstmtrt_direct.schema import Activation, Builder, Cell, Conventions, compose
from lstmtrt_direct.schema.cell import GATES, reorder_gates


def unchanged(x):
    return x


def tf32(x):
    mantissa, exponent = np.frexp(x)
    return np.ldexp(np.round(mantissa * 2048) / 2048, exponent)


def fp16(x):
    return x.astype(np.float16).astype(np.float64)


@dataclass(frozen=True)
class Port:
    kind: str = "lstm"
    order: str = "ifgo"
    sizes: tuple = (3, 9, 5, 7)  # batch, time, input, hidden
    layers: int = 1
    directions: int = 2
    forget_bias: float = 0.0
    slope: float | None = None  # of a hard sigmoid
    reset_after: bool = True
    lengths: bool = False
    states_out: bool = True
    # Mistakes
    second_bias: float = 1.0
    load: object = staticmethod(lambda w, u: (w, u))
    swap_weights: bool = False
    swap_outputs: bool = False
    leave_reversed: bool = False
    ignore_lengths: bool = False
    swap_states: bool = False
    along_batch: bool = False
    stale: bool = False
    feed: object = staticmethod(unchanged)
    operand: object = staticmethod(unchanged)  # rounds what enters a product
    result: object = staticmethod(unchanged)  # rounds everything else

    @cached_property
    def weights(self):
        """For each layer and direction: both kernels, (input, gates * hidden), and both biases."""
        rng, (_, _, width, hidden) = np.random.default_rng(self.sizes), self.sizes
        inputs = [width] + [hidden * self.directions] * (self.layers - 1)
        columns = len(self.order) * hidden

        def draw(rows):
            return (rng.standard_normal((rows, columns)) * 1.5 / np.sqrt(rows)).astype(np.float32)

        return [[(draw(n), draw(hidden), *draw(16)[:2]) for _ in range(self.directions)] for n in inputs]

    @cached_property
    def inputs(self):
        batch, time, width, _ = self.sizes
        x = np.random.default_rng(1).standard_normal((batch, time, width)).astype(np.float32)
        return (x, np.linspace(time - 1, 2, batch).astype(np.int32)) if self.lengths else (x,)

    def model(self):
        builder = Builder()
        y = builder.input("x", "float32", ["batch", "time", self.sizes[2]]).swap(0, 1)
        lengths = builder.input("lengths", "int32", ["batch"]) if self.lengths else None
        finals = []
        for index, layer in enumerate(self.weights):
            with builder.at(f"rnn_{index}"):
                runs = [
                    compose.recurrent(self._cell(*weights), y, reverse=bool(backward), lengths=lengths)
                    for backward, weights in enumerate(layer)
                ]
                y = compose.concat([run[0] for run in runs], 2)
            finals += [run[1:] for run in runs]
        states = [(name, compose.stack(each, 0)) for name, each in zip("hc", zip(*finals))]
        return builder.finish([("y", y.swap(0, 1)), *states * self.states_out], source="a test")

    def _cell(self, *weights):
        w, u, first, second = (reorder_gates(each, self.order, GATES[self.kind]) for each in weights)
        hidden, bias, fields = self.sizes[3], first + second, {}
        if self.kind == "lstm":
            bias[hidden : 2 * hidden] += self.forget_bias
        elif self.reset_after:
            bias[-hidden:], fields["reset_bias"] = first[-hidden:], second[-hidden:]
        if self.slope:
            fields["gate_activation"] = Activation(name="hard_sigmoid", alpha=self.slope, beta=0.5)
        conventions = Conventions(gate_order=self.order, forget_bias=self.forget_bias, second_bias=second)
        return Cell(kind=self.kind, input_kernel=w, recurrent_kernel=u, bias=bias, conventions=conventions, **fields)

    def outputs(self, only_in=None, **mistakes):
        """`only_in` is the one (layer, direction) whose cell is wrong."""
        wrong = replace(self, **mistakes)
        x = wrong.feed(self.inputs[0]).astype(np.float64)
        y, finals = wrong._stack(x, None, self, only_in)
        if wrong.stale:
            y, finals = wrong._stack(x, finals, self, only_in)
        states = [np.stack(each) for each in zip(*finals)][:: -1 if wrong.swap_states else 1]
        return tuple(each.astype(np.float32) for each in (y, *states * self.states_out))

    def _stack(self, x, initial, right, only_in):
        y, finals = x if self.along_batch else x.swapaxes(0, 1), []
        for index, layer in enumerate(right.weights):
            outputs = []
            for backward, weights in enumerate(layer[::-1] if self.swap_weights else layer):
                port = self if only_in in (None, (index, backward)) else right
                output, state = port._direction(y, weights, backward, initial and initial[len(finals)])
                outputs.append(output)
                finals.append(state)
            y = np.concatenate(outputs[::-1] if self.swap_outputs else outputs, 2)
        return y if self.along_batch else y.swapaxes(0, 1), finals

    def _direction(self, x, weights, backward, state):
        time, batch, hidden = *x.shape[:2], self.sizes[3]
        lengths = self.inputs[1] if self.lengths and not self.ignore_lengths else np.full(batch, time)
        state = state or [np.zeros((batch, hidden))] * (2 if self.kind == "lstm" else 1)
        w, u = map(self.operand, self.load(*weights[:2]))
        y = np.zeros((time, batch, hidden))
        for t in range(time)[:: -1 if backward else 1]:
            new = self._step(x[t], state, w, u, self.result(weights[2]), self.result(weights[3] * self.second_bias))
            real = (t < lengths)[:, None]
            state = [np.where(real, a, b) for a, b in zip(new, state)]
            y[t] = np.where(real, new[0], 0)
        return y[::-1] if backward and self.leave_reversed else y, state

    def _step(self, x, state, w, u, first, second):
        def gate(a):
            return self.result(np.clip(self.slope * a + 0.5, 0, 1) if self.slope else (1 + np.tanh(a / 2)) / 2)

        def blocks(a):
            return dict(zip(self.order, np.split(self.result(a), len(self.order), -1)))

        h = state[0]
        driven, fed_back = blocks(self.operand(x) @ w + first), blocks(self.operand(h) @ u + second)
        total = {name: self.result(driven[name] + fed_back[name]) for name in self.order}
        if self.kind == "lstm":
            c = self.result(gate(total["f"] + self.forget_bias) * state[1] + gate(total["i"]) * np.tanh(total["g"]))
            return self.result(gate(total["o"]) * np.tanh(c)), c
        z, r = gate(total["z"]), gate(total["r"])
        reset = r * fed_back["n"] if self.reset_after else blocks(self.operand(r * h) @ u + second)["n"]
        return (self.result(z * h + (1 - z) * np.tanh(driven["n"] + reset)),)

"""Random layers, and a way to run one variant of their kernel with nothing else around it."""

import math
from dataclasses import dataclass
from typing import get_args

import numpy as np

from lstmtrt_direct.check.cells import run_recurrent
from lstmtrt_direct.kernels.arguments import CellArguments, View
from lstmtrt_direct.kernels.compiler import compile_layer
from lstmtrt_direct.kernels.launching import layer_launches, load_variant
from lstmtrt_direct.kernels.layer import KernelLayer
from lstmtrt_direct.kernels.packing import by_unit, pack_cell
from lstmtrt_direct.kernels.scheduling import Schedule
from lstmtrt_direct.kernels.variants import variants
from lstmtrt_direct.schema import Activation, ops
from lstmtrt_direct.schema.activation import ActivationName
from lstmtrt_direct.system import cuda
from tests.models import GATE_ACTIVATIONS, pick, random_cell

PARAMETERS = {"hard_sigmoid": (0.2, 0.5), "hard_swish": (1 / 6, 0.5), "clip": (-1, 2), "leaky_relu": (0.1, 0)}
PARAMETERS |= {"elu": (1, 0), "selu": (1.67, 1.05)}
FORMS = [{"kind": "lstm"}, {"kind": "gru", "reset_after": True}, {"kind": "gru"}, {"kind": "rnn"}]


@dataclass
class Case:
    layer: KernelLayer
    ops: list
    x: np.ndarray
    padding: np.ndarray | None
    states: list

    def expected(self):
        padding = [] if self.padding is None else [self.padding]
        return [run_recurrent(op, [self.x.astype(float), *padding, *state]) for op, state in zip(self.ops, self.states)]


def random_case(rng, hidden, precision, *, fused, steps, batch, form=None):
    form = dict(form or pick(rng, FORMS), gate_activation=pick(rng, GATE_ACTIVATIONS))
    name = pick(rng, ["tanh"] * 12 + [each for each in get_args(ActivationName) if each != "exp"])
    form["activation"] = Activation(name=name, **dict(zip(("alpha", "beta"), PARAMETERS.get(name, ()))))
    if form["kind"] == "lstm":
        form |= pick(rng, [{}, {"peepholes": True}]) | pick(rng, [{}, {"cell_clip": 0.6}])
    width, padding = int(rng.integers(1, 100)), pick(rng, ["none", "lengths", "mask"])
    shown = "zero" if padding == "none" else pick(rng, ["zero", "previous"])
    cells = [random_cell(rng, input_size=width, hidden=hidden, **form) for _ in range(rng.integers(1, 4))]
    given = {"lengths": rng.integers(0, steps + 1, batch), "mask": rng.random((steps, batch)) < 0.7}.get(padding)
    types = ["float16", "float32"] if precision == "fp16" else ["float32"]
    layer = KernelLayer.of(cells[0], precision).model_copy(
        update={
            "cells": len(cells),
            "fused_input": width * fused,
            "padding": padding,
            "repeats_output": shown == "previous",
            "input_type": pick(rng, types),
            "output_type": pick(rng, types),
            "padding_type": "bool" if padding == "mask" else pick(rng, ["int32", "int64"]),
        }
    )
    return Case(
        layer,
        [
            ops.Recurrent(cell=each, reverse=pick(rng, [False, True]), padding=padding, padded_output=shown)
            for each in cells
        ],
        rng.standard_normal((steps, batch, width)),
        given,
        [[rng.uniform(-1, 1, (batch, hidden)) for _ in each.state_sizes] * pick(rng, [0, 1]) for each in cells],
    )


def random_schedule(rng, layer, device, exchange, batch):
    """None if the device has no such variant for the layer."""
    options = [each for each in variants(layer, device) if each.exchange == exchange]
    if not options:
        return None
    variant = pick(rng, options)
    row_tiles = int(rng.integers(1, min(3, variant.most_row_tiles(device)) + 1))
    resident = device.multiprocessors // variant.team_blocks if exchange == "grid" else 1000
    together = layer.cells if layer.cells <= resident and rng.random() < 0.8 else 1
    teams = min(math.ceil(batch / (8 * row_tiles)), resident // together, int(rng.integers(1, 5)))
    return Schedule(variant, teams, row_tiles, together)


class OnDevice:
    """A case's tensors on the GPU, each in an allocation of its exact size, with NaN in the outputs."""

    def __init__(self, case):
        layer, (self.steps, self.batch, _) = case.layer, case.x.shape
        self.memory, self.cells, self.outputs = [], [], []
        for op, state in zip(case.ops, case.states):
            x = case.x
            if not layer.fused_input:
                x = x @ by_unit(layer, op.cell.input_kernel).reshape(x.shape[2], -1)
            cell = CellArguments(x=self.view(x, layer.input_type), reverse=op.reverse)
            cell.weights[:] = [self.upload(array) for array in pack_cell(layer, op.cell)]
            if case.padding is not None:
                cell.padding = self.view(case.padding.reshape(-1, self.batch, 1), layer.padding_type)
            for name, array in zip(("initial_h", "initial_c"), state):
                setattr(cell, name, self.view(array[None], "float32"))
            results = [np.full((self.steps, self.batch, layer.hidden), np.nan, layer.output_type)]
            results += [np.full((self.batch, layer.hidden), np.nan, "float32") for _ in op.cell.state_sizes]
            self.outputs.append([])
            for name, array in zip(("y", "final_h", "final_c"), results):
                setattr(cell, name, view := self.view(array.reshape(-1, self.batch, layer.hidden), array.dtype))
                self.outputs[-1].append((array, view.data))
            self.cells.append(cell)

    def upload(self, array):
        self.memory.append(memory := cuda.DeviceMemory(array.nbytes))
        if array.size:
            cuda.checked(cuda.driver().cuMemcpyHtoD(memory.address, np.ascontiguousarray(array), array.nbytes))
        return memory.address

    def view(self, array, dtype):
        steps, rows, columns = array.shape
        return View(self.upload(array.astype(dtype)), (rows * columns * (steps > 1), columns, 1))

    def prepared(self, schedule, device, target):
        """A call that launches the kernel on a stream."""
        function = load_variant(schedule.variant, compile_layer(schedule.variant, target), device)
        mailboxes = cuda.DeviceMemory(schedule.mailbox_bytes(self.steps, self.batch) * len(self.cells))
        launches = layer_launches(schedule, function, self.steps, self.batch, self.cells, mailboxes.address)

        def run(stream=0):
            if mailboxes.size:
                cuda.checked(cuda.driver().cuMemsetD8Async(mailboxes.address, 0xFF, mailboxes.size, stream))
            for launch in launches:
                launch(stream)

        return run

    def results(self):
        cuda.checked(cuda.driver().cuCtxSynchronize())
        for array, address in (pair for cell in self.outputs for pair in cell):
            cuda.checked(cuda.driver().cuMemcpyDtoH(array, address, array.nbytes))
        return [[array for array, _ in cell] for cell in self.outputs]

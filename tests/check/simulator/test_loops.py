import numpy as np
import pytest
import torch

import lstmtrt_direct as lt
from lstmtrt_direct.check.simulator import pointwise
from tests.check.simulator.networks import Net, normal, trt
from tests.support import assert_matches


class Loop:
    def __init__(self, net, count=None):
        self.net, self.loop = net, net.add_loop()
        if count is not None:
            self.loop.add_trip_limit(net.constant(count, np.int32), trt.TripLimit.COUNT)

    def iterate(self, x, axis=0, reverse=False):
        return self.loop.add_iterator(x, axis, reverse).get_output(0)

    def carry(self, initial, step):
        """A recurrence's current value, and the next one that `step` makes of it."""
        layer = self.loop.add_recurrence(initial)
        following = step(layer.get_output(0))
        layer.set_input(1, following)
        return layer.get_output(0), following

    def add_up(self, initial, x):
        return self.carry(initial, lambda total: self.net.binary("SUM", total, x))

    def last(self, x):
        return self.loop.add_loop_output(x, trt.LoopOutput.LAST_VALUE).get_output(0)

    def scan(self, x, length, axis=0, reverse=False):
        layer = self.loop.add_loop_output(x, trt.LoopOutput.REVERSE if reverse else trt.LoopOutput.CONCATENATE, axis)
        layer.set_input(1, self.net.constant(length, np.int32))
        return layer.get_output(0)

    def count_while_below(self, limit):
        i, _ = self.add_up(self.net.constant(0, np.int32), self.net.constant(1, np.int32))
        self.loop.add_trip_limit(self.net.binary("LESS", i, self.net.input(np.int32(limit))), trt.TripLimit.WHILE)
        return i


def test_bidirectional_rnn_matches_torch():
    net, x = Net(), normal(2, 6, 3)
    rnn = torch.nn.RNN(3, 4, bias=False, batch_first=True, bidirectional=True).requires_grad_(False)
    given, outputs, states = net.input(x), [], []

    def times(a, weights):
        operations = trt.MatrixOperation
        return net.add_matrix_multiply(a, operations.NONE, net.constant(weights.numpy()), operations.TRANSPOSE)

    def run_direction(reverse, w, u):
        loop = Loop(net, 6)
        driven = times(loop.iterate(given, 1, reverse), w).get_output(0)

        def step(h):
            total = net.binary("SUM", driven, times(h, u).get_output(0))
            return net.add_activation(total, trt.ActivationType.TANH).get_output(0)

        h, following = loop.carry(net.constant(np.zeros((2, 4), np.float32)), step)
        outputs.append(loop.scan(following, 6, 1, reverse))
        states.append(loop.last(h))

    for reverse, weights in zip((False, True), rnn.all_weights):
        run_direction(reverse, *weights)
    forward, backward, *final = net.run(*outputs, *states)
    expected = tuple(y.numpy() for y in rnn(torch.from_numpy(x)))
    assert_matches((np.concatenate([forward, backward], -1), np.stack(final)), expected)


def test_a_reverse_iterator_counts_from_the_trip_count():
    net = Net()
    loop = Loop(net, 3)
    assert net.run(loop.scan(loop.iterate(net.input(np.arange(5)), reverse=True), 3)).tolist() == [2, 1, 0]


@pytest.mark.parametrize(("count", "limit", "trips"), [(None, 3, 3), (2, 3, 2), (4, 3, 3), (4, 0, 0), (0, 3, 0)])
def test_limits_stop_the_loop_and_leave_junk_beyond(count, limit, trips):
    net, table = Net(), normal(3, 2)
    loop = Loop(net, count)
    i = loop.count_while_below(limit)
    row = net.add_gather(net.constant(table), i, 0).get_output(0)  # Out of range on a trip that is not taken.
    taken, rows = net.run(loop.last(i), loop.scan(row, 5))
    assert (taken, rows.shape) == (trips, (5, 2))
    assert_matches(rows[:trips], table[:trips])
    assert np.isnan(rows[trips:]).all()


def test_recurrences_advance_together():
    net = Net()
    loop = Loop(net, 10)
    a, b = (loop.loop.add_recurrence(net.constant(start, np.int32)) for start in (0, 1))
    a.set_input(1, b.get_output(0))
    b.set_input(1, net.binary("SUM", a.get_output(0), b.get_output(0)))
    assert net.run(loop.last(a.get_output(0))) == 55


def test_nested_loops_and_loops_in_sequence():
    net, x = Net(), normal(3, 4)
    outer, first, second = Loop(net, 3), Loop(net, 4), Loop(net, 4)
    zero = net.constant(0, np.float32)
    _, running = first.add_up(zero, first.iterate(outer.iterate(net.input(x))))
    total, _ = second.add_up(zero, second.iterate(first.scan(running, 4)))
    _, across_rows = outer.add_up(zero, second.last(total))
    assert_matches(net.run(outer.scan(across_rows, 3)), x.cumsum(1).sum(1).cumsum())


def test_invariants_run_once(monkeypatch):
    calls = []
    monkeypatch.setitem(pointwise._UNARY, "NEG", lambda x: calls.append(x) or -x)
    net = Net()
    loop = Loop(net, 5)
    step = net.add_unary(net.input(np.float32(2)), trt.UnaryOperation.NEG).get_output(0)
    total, _ = loop.add_up(net.constant(0, np.float32), step)
    assert (net.run(loop.last(total)), len(calls)) == (-10, 1)


def growing(net, loop, x):
    return loop.last(loop.carry(x, lambda old: net.add_concatenation([old, old]).get_output(0))[0])


def while_on_an_iterator(net, loop, x):
    item = loop.iterate(x)
    loop.loop.add_trip_limit(net.binary("LESS", item, net.constant(0, np.float32)), trt.TripLimit.WHILE)
    return loop.scan(item, 3)


@pytest.mark.parametrize(
    ("count", "make", "message"),
    [
        (3, growing, "keeps its shape"),
        (3, while_on_an_iterator, "may not depend on the iterator"),
        (4, lambda net, loop, x: loop.scan(loop.iterate(x), 4), "reads step 3 of an axis of size 3"),
        (3, lambda net, loop, x: loop.scan(loop.iterate(x), 2), "its length is 2, but the loop took 3 trips"),
        (3, lambda net, loop, x: loop.last(loop.add_up(x, x)[1]), "LAST_VALUE must read|no shape"),
        (3, lambda net, loop, x: loop.add_up(x, x)[1], "lies inside a loop"),
        (None, lambda net, loop, x: loop.last(loop.add_up(x, x)[0]), "no trip limit"),
        (-1, lambda net, loop, x: loop.last(loop.add_up(x, x)[0]), "not negative"),
    ],
)
def test_refusals(count, make, message):
    net = Net()
    result = make(net, Loop(net, count), net.input(normal(3), dynamic=True))
    with pytest.raises(lt.Error, match=message):
        net.run(result)

"""Loops over time, which are rolled exactly or leave the axis fixed."""

import random
from collections import defaultdict

import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import ops
from tests.support import RUNNERS, assert_matches, make_runner

torch = pytest.importorskip("torch")
nn, Tensor = torch.nn, torch.Tensor


class Parts(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.wx, self.wh, self.head, self.norm = nn.Linear(3, 4), nn.Linear(4, 4), nn.Linear(4, 3), nn.LayerNorm(4)
        self.lstm, self.gru, self.layer = nn.LSTMCell(3, 4), nn.GRUCell(4, 4), nn.LSTM(3, 4, 2, batch_first=True)
        self.conv, self.h0 = nn.Conv1d(2, 1, 3, padding=1), nn.Parameter(torch.randn(1, 4))
        self.heads = nn.ModuleList(nn.Linear(3, 2) for _ in range(6))

    def cell(self, x, h):
        return self.norm(self.wx(x) + self.wh(h)).tanh()

    def zeros(self, x):
        return x.new_zeros(x.size(0), 4)


ROLLED, FIXED = {}, {}


def case(table):
    def register(forward):
        table[forward.__name__] = type("Net", (Parts,), {"forward": forward})
        return forward

    return register


@case(ROLLED)
def appends(self, x):
    h, ys = self.zeros(x), []
    for t in range(x.size(1)):
        h = self.cell(x[:, t], h)
        ys.append(h)
    return torch.stack(ys, 1), h, ys[-1], ys[0], torch.stack(ys).sum(0) / len(ys), x[:, t]


@case(ROLLED)
def writes_a_buffer(self, x):
    h = c = self.zeros(x)
    out = torch.zeros(x.size(0), x.size(1), 4)
    for t in range(x.size(1)):
        h, c = self.lstm(x[:, t, :], (h, c))
        out[:, t] = h
    return out, c


@case(ROLLED)
def reads_its_buffer(self, x):
    h = torch.ones(x.size(1) + 1, x.size(0), 4)
    for t in range(x.size(1)):
        h[t + 1] += self.cell(x[:, t], h[t])
    return h


@case(ROLLED)
def writes_parts_of_a_buffer(self, x):
    out, h = torch.zeros(x.size(0), x.size(1), 7), self.zeros(x)
    for t in range(x.size(1)):
        out[:, t, :4] = h = self.cell(x[:, t], h)
        out[:, t, 4:] = out.sum(1)[:, :3]
    return out


@case(ROLLED)
def both_directions(self, x):
    state, h, forward, backward, out = None, self.zeros(x), [], [], torch.zeros_like(x)
    for step in x.unbind(1):
        state = self.lstm(step, state)
        forward += [state[0]]
    for t in reversed(range(x.shape[1])):
        h = self.cell(x[:, t], h)
        backward.insert(0, h)
        out[:, t] = self.head(h)
    return torch.cat([torch.stack(forward, dim=1), torch.stack(backward, dim=1)], -1), out


@case(ROLLED)
def counts_down(self, x):
    h, ys = self.zeros(x), []
    for t in range(x.size(1) - 1, -1, -1):
        h = self.gru(self.wx(x[:, t]), h)
        ys.append(h.unsqueeze(1))
    return torch.cat(ys[::-1], 1)


@case(ROLLED)
def iterates_over_a_tensor(self, x):
    h, total, n = self.h0.expand(x.size(0), -1), 0, 0
    for t, (step, scale) in enumerate(zip(x.transpose(0, 1), x.sigmoid().unbind(1)), 1):
        h = self.cell(step * scale, h) * (h * 0 + t).rsqrt()
        total += h
        n += 2
    return total / n


@case(ROLLED)
def stacks_layers(self, x):
    inputs = self.wx(x).unbind(1)
    for cell in (self.gru, lambda x, h: (x + self.wh(h)).tanh()):
        h, outputs = self.zeros(x), []
        for t in range(len(inputs)):
            h = cell(inputs[t], h)
            outputs.append(h)
        inputs = outputs
    return torch.stack(inputs, 1)


@case(ROLLED)
def stacks_cells_in_one_step(self, x):
    states, ys = [(self.zeros(x), self.zeros(x)), self.zeros(x)], []
    for step in x.split(1, dim=1):
        states[0] = self.lstm(step.squeeze(1), states[0])
        states[1] = self.gru(states[0][0], states[1])
        ys.append(self.head(states[1]))
    return torch.stack(ys, 1)


@case(ROLLED)
def feeds_back(self, x):
    state, ys = None, []
    for step in x.chunk(x.size(1), dim=1):
        y, state = self.layer(step, state)
        ys.append(self.head(y))
    for _ in range(40):
        y, state = self.layer(ys[-1], state)
        ys.append(self.head(y))
    return torch.cat(ys, 1)


@case(ROLLED)
def starts_differently(self, x):
    hs = []
    for t in range(x.size(1)):
        if t == 0:
            hs.append(self.wx(x[:, 0]))
        else:
            hs.append(self.cell(x[:, t] - x[:, t - 1], hs[-1]))
    return torch.stack(hs, 1)


@case(ROLLED)
def keeps_its_start_in_the_list(self, x):
    hs = [self.zeros(x) + 1]
    for t in range(x.size(1)):
        hs.append(self.cell(x[:, t : t + 1].squeeze(1), hs[-1]))
    return torch.stack(hs[1:], 1), torch.stack(hs)


@case(ROLLED)
def delays(self, x):
    a = b = c = self.zeros(x)
    for step in x.unbind(1):
        a, b, c = self.cell(step, c), a, b
    return a, b, c


@case(ROLLED)
def convolves_in_place(self, x):
    self.h = torch.zeros(x.size(0), 1, 3)
    for t in range(x.size(1)):
        self.h.mul_(0.5).add_(self.conv(torch.cat([x[:, t, None], self.h], 1)).tanh())
    return self.h


@case(ROLLED)
def masks_by_length(self, x):
    lengths, h = (x[:, :, 0] > -0.5).sum(1), self.zeros(x)
    for t in range(x.size(1)):
        h = torch.where((t < lengths).unsqueeze(1), self.gru(self.wx(x[:, t]), h), h)
    return h


@case(ROLLED)
def attends_to_all_steps(self, x):
    keys, h = self.wx(x), self.zeros(x)
    for step in x.unbind(1):
        h = self.cell(step, ((keys @ h.unsqueeze(2)).softmax(1) * keys).sum(1))
    return h


@case(ROLLED)
def grows_a_tensor(self, x):
    h, out, back = None, None, self.wx(x[:, :1])
    for step in reversed(list(x.unbind(1))):
        h = self.gru(self.wx(step), h)
        assert not h.isnan().any()
        out = h.unsqueeze(1) if out is None else torch.cat([out, h.unsqueeze(1)], 1)
        back = torch.cat([h[:, None], back], 1)
    return out, back


@case(ROLLED)
def feeds_back_through_a_buffer(self, x):
    out, y = torch.zeros_like(x), x[:, 0]
    for t in range(x.size(1)):
        out[:, t] = self.head(self.wx(y).tanh())
        y = out[:, t]
    return out


@case(ROLLED)
def takes_one_row_at_a_time(self, x):
    rows = []
    for row in x:
        rows.append(self.layer(row[None])[0][0])
    return torch.stack(rows)


@case(ROLLED)
def steps_in_a_closure(self, x):
    h = self.zeros(x)

    def advance(step):
        nonlocal h
        h = self.cell(step, h)

    for step in x.unbind(1):
        advance(step)
    return h


@case(ROLLED)
def counts_in_a_while_statement(self, x):
    h, t, ys = self.zeros(x), 0, []
    while t < x.size(1):
        h = self.cell(x[:, t], h)
        t += 2
    while len(ys) <= x.size(1) - 1:
        ys.append(self.gru(self.wx(x[:, len(ys)]), h))
    return torch.stack(ys), h * t


@case(ROLLED)
def stacks_comprehensions(self, x):
    frames = [self.wx(x[:, t]) * (t > 0) for t in range(x.size(1))]
    last = self.layer(x)[0][:, -1]
    repeated = torch.stack([last for _ in range(x.size(1))], dim=1)
    joined = torch.cat([last, last], 1)
    return torch.stack(frames, 1), repeated, joined, torch.cat([row.cumsum(0)[None] for row in x])


@case(ROLLED)
def branches_on_values(self, x):
    h, out = self.zeros(x), torch.zeros(x.size(0), x.size(1), 4)
    for t in range(x.size(1)):
        done = x[:, t, :1] > 0.5
        if done.any():
            h = -h * ~done if done.sum() > 1 else h + 1
        out[:, t] = h = self.cell(x[:, t], h)
    return out, h


@case(ROLLED)
def indexes_its_lists(self, x):
    kept = defaultdict(list, h=[self.zeros(x)])
    for t in range(x.size(1)):
        kept["h"].append(self.cell(x[:, t], kept["h"][t]))
        kept["y"].append(self.head(kept["h"][t + 1]))
    return sum(kept["h"]), torch.stack(kept["y"])


@case(ROLLED)
def stops_at_the_longest_length(self, x):
    lengths, h = (x[..., 0] > 0.5).sum(1).clamp(min=1), self.zeros(x)
    for t in range(lengths.max()):
        h = self.cell(x[:, t], h)
    return h


@case(ROLLED)
def cuts_each_row_to_its_length(self, x):
    lengths, out = (x[..., 0] > 0).sum(1).clamp(min=1), torch.zeros(x.size(0), x.size(1), 4)
    for row, length in enumerate(lengths):
        out[row, :length] = self.layer(x[row : row + 1, :length].flip(1))[0][0]
    return out, torch.stack([x[row, : lengths[row]].mean(0) for row in range(len(x))])


@case(FIXED)
def keeps_state_in_a_comprehension(self, x):
    self.h = self.zeros(x)

    def advance(step):
        self.h = self.cell(step, self.h)
        return self.h

    return torch.stack([advance(x[:, t]) for t in range(x.size(1))])


@case(FIXED)
def names_a_layer_after_the_step(self, x):
    total = 0
    for t in range(x.size(1)):
        total = total + x[:, t] * hasattr(self.heads, f"{9 - t}")
    return total


@case(FIXED)
def counts_in_a_global(self, x):
    global STEPS_SEEN
    total, STEPS_SEEN = 0, 0
    for step in x.unbind(1):
        STEPS_SEEN += 1
        total = total + step * (STEPS_SEEN > 4)
    return total


@case(FIXED)
def reads_a_view_that_it_has_overwritten(self, x):
    buffer, total = torch.zeros(x.size(0), 2, 3), 0
    view = buffer[:, 1]
    for step in x.unbind(1):
        buffer[:, 0] = step
        total, view = total + view, buffer[:, 0]
    return total


@case(ROLLED)
def acts_every_third_step(self, x):
    h = self.zeros(x)
    for t in range(x.size(1)):
        h = self.cell(x[:, t], h * 0 if t % 3 == 2 else h)
    return h


@case(ROLLED)
def counts_by_itself(self, x):
    h, seen = self.zeros(x), {"steps": 0}
    for step in x.unbind(1):
        seen["steps"] += 1
        h = self.cell(step, -h if seen["steps"] > 4 else h)
    return h


@case(FIXED)
def has_a_layer_for_each_step(self, x):
    ys = []
    for t in range(x.size(1)):
        ys.append(self.heads[t](x[:, t]))
    return torch.stack(ys)


@case(FIXED)
def decays_a_number(self, x):
    total, weight = 0, 1.0
    for step in x.unbind(1):
        total, weight = total + weight * step, weight * 0.9
    return total


@case(FIXED)
def looks_back(self, x):
    hs = [self.zeros(x)]
    for step in x.unbind(1):
        hs.append(self.cell(step, torch.stack(hs[-4:]).mean(0)))
    return hs[-1]


@case(ROLLED)
def ends_differently(self, x):
    h = self.zeros(x)
    for t in range(x.size(1)):
        h = self.cell(x[:, t], h) * (2 if t == x.size(1) - 1 else 1)
    return h


@case(FIXED)
def appends_what_it_changes(self, x):
    h, ys = self.zeros(x), []
    for step in x.unbind(1):
        h += self.wx(step)
        ys.append(h)
    return torch.stack(ys)


@case(FIXED)
def changes_an_entry_afterwards(self, x):
    ys = []
    for step in x.unbind(1):
        y = self.wx(step)
        ys.append(y)
    y.zero_()
    return torch.stack(ys)


@case(FIXED)
def draws_from_an_iterator(self, x):
    total, signs = 0, iter([1, 1, 1, 1, -1, 1])
    for step in x.unbind(1):
        total = total + next(signs) * step
    return total


@case(FIXED)
def leaves_early(self, x):
    h = self.zeros(x)
    for t in range(x.size(1)):
        if t == 4:
            break
        h = self.cell(x[:, t], h)
    return h


@case(FIXED)
def draws_random_numbers(self, x):
    h = self.zeros(x)
    for step in x.unbind(1):
        h = self.cell(step, h if random.random() < 2 else -h)
    return h


class Scripted(Parts):
    def forward(self, x):
        inputs, h, c = x.unbind(1), self.zeros(x), self.zeros(x)
        outputs = torch.jit.annotate(list[Tensor], [])
        for i in range(len(inputs)):
            h, c = self.lstm(inputs[i], (h, c))
            outputs += [h]
        out, ys = torch.zeros(x.size(0), x.size(1), 4), []
        for t in range(x.size(1) - 1, -1, -1):
            h = self.cell(x[:, t], h + outputs[t])
            out[:, t] = h
        for step in out.transpose(0, 1):
            c = step if c.dim() == 1 else c * 0.5 + step
            ys.append(c)
        position = 0
        while position < x.size(1):
            if bool(x[:, position].sum() > 0):
                c = self.cell(x[:, position], c)
            position += 1
        return torch.stack(outputs, 1), out, torch.stack(ys[::-1]), c


ROLLED["scripted"] = lambda: torch.jit.script(Scripted())


def compare(module, runner, *shapes):
    for shape in shapes:
        x = torch.randn(*shape, 3, generator=torch.Generator().manual_seed(sum(shape)))
        with torch.no_grad():
            expected = module(x)
        assert_matches(
            runner(x.numpy()), [y.numpy() for y in (expected if isinstance(expected, tuple) else [expected])]
        )


@pytest.mark.parametrize("on", RUNNERS[1:])
@pytest.mark.parametrize("name", ROLLED)
def test_a_loop_is_rolled(name, on):
    module = ROLLED[name]()
    model = lt.read(module, torch.zeros(2, 6, 3), check=False)
    assert model.open_axes == ("batch", "time"), model.fixed_axes
    fewest = 2 if name == "ends_differently" else 1  # its first step must not be its last
    runner = make_runner(on, model, shapes={"batch": (1, 2, 4), "time": (fewest, 6, 12)}, buckets=False)
    compare(module, runner, (2, 6), (3, 11), (1, 2), (4, fewest))


@pytest.mark.parametrize("name", FIXED)
def test_a_loop_whose_steps_differ_fixes_the_axis(name):
    module = FIXED[name]()
    model = lt.read(module, torch.zeros(2, 6, 3), check=False)
    assert model.inputs[0].shape[1] == 6
    assert "cannot be rolled" in model.fixed_axes[0].reason
    compare(module, lt.reference(model), (2, 6), (3, 6))


@pytest.mark.parametrize(
    ("name", "layers"), [("writes_a_buffer", 1), ("stacks_cells_in_one_step", 2), ("counts_down", 1)]
)
def test_built_in_cells_become_recurrent_layers(name, layers):
    nodes = lt.read(ROLLED[name](), torch.zeros(2, 6, 3), check=False).graph.nodes
    assert [type(node.op) for node in nodes if isinstance(node.op, ops.Scan | ops.Recurrent)] == [
        ops.Recurrent
    ] * layers


def test_a_long_example_gives_the_same_graph():
    short, long = (lt.read(ROLLED["appends"](), torch.zeros(2, steps, 3), check=False) for steps in (10, 10_000))
    assert len(list(short.graph.walk())) == len(list(long.graph.walk())) < 100


@pytest.mark.parametrize("name", ["stacks_layers", "convolves_in_place"])
def test_a_rolled_loop_streams(name):
    module, x = ROLLED[name](), torch.randn(2, 7, 3)
    stream = lt.simulate(module, x, shapes={"time": (1, 4, 7)}, streaming=True, buckets=False, check=False)
    last = [stream(chunk.numpy()) for chunk in x.split([3, 4], 1)][-1]
    assert_matches(last, module(x).detach().numpy()[:, -last.shape[1] :])


def test_a_while_statement_that_counts_unevenly_limits_the_axis():
    def forward(self, x):
        total, t = 0, 0
        while t < x.size(1):
            total, t = total + x[:, t], 2 * t + 1
        return total

    module = type("Net", (Parts,), {"forward": forward})()
    with pytest.warns(lt.AssumptionWarning, match=r"time is limited, and cannot be 12: .*test_loops.py:\d+"):
        runner = lt.reference(lt.read(module, torch.zeros(2, 6, 3), check=False))
    compare(module, runner, (2, 6), (3, 4))
    with pytest.raises(lt.Error, match="branches on a size"):
        compare(module, runner, (2, 8))


def test_a_comprehension_whose_list_is_read_is_not_rolled():
    def forward(self, x):
        frames = [self.wx(x[:, t]) for t in range(x.size(1))]
        return torch.stack(frames) * len(frames) + frames[-1]

    module = type("Net", (Parts,), {"forward": forward})()
    with pytest.warns(lt.AssumptionWarning, match="must have 6 on axis 1"):
        compare(module, lt.reference(lt.read(module, torch.zeros(2, 6, 3), check=False)), (3, 6))


def test_a_vocabulary_is_watched_as_a_whole():
    def forward(self, x):
        total = 0
        for step in x.unbind(1):
            self.counts["0"] += self.counting
            total = total + step * self.counts["0"]
        self.counts["0"] = 1
        return total

    module = type("Net", (Parts,), {"forward": forward})()
    module.counts = dict.fromkeys(map(str, range(300)), 1)
    for module.counting, axes in ((0, {"batch", "time"}), (1, {"batch"})):
        model = lt.read(module, torch.zeros(2, 6, 3), check=False)
        assert set(model.open_axes) & {"batch", "time"} == axes
        compare(module, lt.reference(model), (3, 6))

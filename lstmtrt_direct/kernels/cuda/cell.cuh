// The cell's equations, for one unit and one batch row. `x` is x W + b and `r` is h R, gate by gate.
#pragma once
#include "activations.cuh"

struct State {
  float h, c;
  float y;  // the last output
};

using Sums = float[4];

DEVICE State lstm(const Sums& x, const Sums& r, State old, const UnitWeights& unit) {
  auto seeing = [&](float sum, int peephole, float c) { return PEEPHOLES ? sum + unit.peephole[peephole] * c : sum; };
  const float i = gate(seeing(x[0] + r[0], 0, old.c));
  const float f = memory_gate(seeing(x[1] + r[1], 1, old.c));
  float c = f * old.c + i * squash(x[2] + r[2]);
  if (CELL_CLIP > 0) c = clamped(c, -CELL_CLIP, CELL_CLIP);
  const float h = gate(seeing(x[3] + r[3], 2, c)) * squash(c);
  return {h, c, h};
}

DEVICE float reset_gate(const Sums& x, const Sums& r) { return gate(x[1] + r[1]); }

// With the reset before the product, r[2] is (reset * h) R already.
DEVICE State gru(const Sums& x, const Sums& r, State old, const UnitWeights& unit) {
  const float z = memory_gate(x[0] + r[0]);
  const float remembered = CELL == CellKind::gru_reset_after ? reset_gate(x, r) * (r[2] + unit.reset_bias) : r[2];
  const float h = z * old.h + (1 - z) * squash(x[2] + remembered);
  return {h, 0, h};
}

DEVICE State rnn(const Sums& x, const Sums& r) {
  const float h = squash(x[0] + r[0]);
  return {h, 0, h};
}

DEVICE State advanced(const Sums& x, const Sums& r, State old, const UnitWeights& unit, bool is_real) {
  const State next = CELL == CellKind::lstm ? lstm(x, r, old, unit)
                   : CELL == CellKind::rnn  ? rnn(x, r)
                                            : gru(x, r, old, unit);
  return {is_real ? next.h : old.h, is_real ? next.c : old.c, is_real ? next.y : REPEATS_OUTPUT ? old.y : 0};
}

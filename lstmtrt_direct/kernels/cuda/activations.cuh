// The formulas of schema/activation.py. Comparisons are written so that NaN passes through.
#pragma once
#include "common.cuh"

DEVICE float clamped(float x, float low, float high) { return x < low ? low : x > high ? high : x; }

DEVICE float exact_sigmoid(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(-1.4426950408889634f * x));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(1.0f + y));
  return y;
}

// One instruction, good to 11 bits.
DEVICE float rough_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE float softplus(float x) { return (x < 0 ? 0 : x) + log1pf(expf(-fabsf(x))); }

template <Function F, bool EXACT>
DEVICE float activate(float x, float alpha, float beta) {
  switch (F) {
    case Function::linear: return x;
    case Function::sigmoid: return EXACT ? exact_sigmoid(x) : 0.5f * rough_tanh(0.5f * x) + 0.5f;
    case Function::tanh: return EXACT ? tanhf(x) : rough_tanh(x);
    case Function::relu: return x < 0 ? 0 : x;
    case Function::hard_sigmoid: return clamped(alpha * x + beta, 0, 1);
    case Function::hard_swish: return x * clamped(alpha * x + beta, 0, 1);
    case Function::clip: return clamped(x, alpha, beta);
    case Function::leaky_relu: return x > 0 ? x : alpha * x;
    case Function::elu: return x > 0 ? x : alpha * expm1f(x);
    case Function::selu: return beta * (x > 0 ? x : alpha * expm1f(x));
    case Function::softplus: return softplus(x);
    case Function::softsign: return x / (1 + fabsf(x));
    case Function::silu: return x * exact_sigmoid(x);
    case Function::mish: return x * tanhf(softplus(x));
    case Function::gelu: return 0.5f * x * (1 + erff(0.7071067811865476f * x));
    case Function::gelu_tanh: return 0.5f * x * (1 + tanhf(0.7978845608028654f * (x + 0.044715f * x * x * x)));
    case Function::exp: return expf(x);
  }
}

DEVICE float squash(float x) {
  return activate<ACTIVATION.function, TRUE_FP32>(x, ACTIVATION.alpha, ACTIVATION.beta);
}

template <bool EXACT = TRUE_FP32>
DEVICE float gate(float x) {
  return activate<GATE_ACTIVATION.function, EXACT>(x, GATE_ACTIVATION.alpha, GATE_ACTIVATION.beta);
}

// An error in the gate that keeps the state is multiplied by the length of the memory, so this one is always exact.
DEVICE float memory_gate(float x) { return gate<true>(x); }

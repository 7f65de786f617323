// Tensor-core products of FP32 values, each held as a sum of 16-bit parts.
//
// One FP16 part has the 11 bits of FP16 and TF32, and two have 22. BF16 parts have 8 bits each, but FP32's range.
// Products of two low parts are too small to matter, and are left out.
#pragma once
#include "common.cuh"

template <int COUNT_, bool BF16>
struct Format {
  static constexpr int COUNT = COUNT_;
  // A low FP16 part is stored scaled up, or it would be subnormal.
  static constexpr float LOW_SCALE = BF16 ? 1.0f : 2048.0f;

  static DEVICE u32 rounded(float a, float b) {
    u32 pair;
    if constexpr (BF16) {
      asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(a), "f"(b));
    } else {
#if __CUDA_ARCH__ >= 800
      asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(a), "f"(b));
#else
      asm("{ .reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
          : "=r"(pair) : "f"(a), "f"(b));
#endif
    }
    return pair;
  }

  static DEVICE float widened(u16 bits) { return BF16 ? __uint_as_float((u32)bits << 16) : to_float(Half{bits}); }

  // Each word holds one part of both values.
  static DEVICE void split(float a, float b, u32 (&parts)[COUNT]) {
#pragma unroll
    for (int part = 0; part < COUNT; part++) {
      parts[part] = rounded(a, b);
      a = (a - widened(parts[part])) * LOW_SCALE;
      b = (b - widened(parts[part] >> 16)) * LOW_SCALE;
    }
  }

  static DEVICE void mma(float (&sums)[4], uint4 a, u32 b0, u32 b1) {
#define SUMS "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
    if constexpr (BF16) {
      asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
          : SUMS : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
    } else {
#if __CUDA_ARCH__ >= 800
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
          : SUMS : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
#else
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%8}, {%0,%1,%2,%3};"
          "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%6,%7}, {%9}, {%0,%1,%2,%3};"
          : SUMS : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
#endif
    }
#undef SUMS
  }
};

using StateFormat = Format<STATE_PARTS, STATE_IN_BF16>;
using InputFormat = Format<TRUE_FP32 ? 2 : 1, false>;

// The sums of two gates. An MMA waits for the last one on its accumulator, so there are several, added at the end.
template <class F, int STEPS>
struct Accumulator {
  static constexpr int CHAINS = F::COUNT > 1 ? 3 : STEPS >= 12 ? 3 : STEPS >= 3 ? 2 : 1;
  float chains[CHAINS][4] = {};

  DEVICE void add(int k, const uint4 (&weights)[F::COUNT], const u32 (&b0)[F::COUNT], const u32 (&b1)[F::COUNT]) {
#pragma unroll
    for (int i = 0; i < F::COUNT; i++)
#pragma unroll
      for (int j = 0; i + j < F::COUNT; j++)
        F::mma(chains[F::COUNT == 1 ? k % CHAINS : i + j == 0 ? 0 : 1 + (i > j)], weights[i], b0[j], b1[j]);
  }

  DEVICE float total(int gate, int row) const {
    const int at = 2 * gate + row;
    if constexpr (F::COUNT > 1) return chains[0][at] + (chains[1][at] + chains[2][at]) * (1 / F::LOW_SCALE);
    float sum = chains[0][at];
#pragma unroll
    for (int chain = 1; chain < CHAINS; chain++) sum += chains[chain][at];
    return sum;
  }
};

// Where a lane's fragment lies in packed weights of `k_steps` steps.
template <class F>
DEVICE int fragment_index(int tile, int k_steps, int k, int pair, int part) {
  return (((tile * k_steps + k) * GATE_PAIRS + pair) * F::COUNT + part) * 32 + lane();
}

// h R, with R in registers for the whole launch. SPLITS warps share the inner axis of a tile of units (split-K).
#pragma once
#include "cell.cuh"
#include "mma.cuh"

// h for a tile of rows, as [part][unit][row]. A cell thread writes one word of it, and ldmatrix transposes it.
constexpr int SENT_UNITS = TEAM_BLOCKS * BLOCK_TILES * TILE_UNITS;
constexpr int HELD_UNITS = larger(SENT_UNITS, (SPLITS * WARP_K_STEPS + WARP_K_STEPS % 2) * K_STEP);
struct alignas(16) StateTile { u32 words[STATE_PARTS][HELD_UNITS * TILE_ROWS / 2]; };

DEVICE int own_word() { return unit_tile() * 32 + lane(); }

// Two sets, so that a warp may write the next while the last is still being read.
struct PartialSums { float4 sums[SPLITS > 1 ? 2 * (SPLITS - 1) * GATE_PAIRS * CELL_THREADS : 1]; };

// The warps of the first split have the cell, and the others pass their sums to them.
template <bool HAS_CELL>
class RecurrentProduct {
 public:
  DEVICE RecurrentProduct(const uint4* packed, PartialSums& shared) : shared(shared) {
#pragma unroll
    for (int k = 0; k < WARP_K_STEPS; k++) {
      const int step = first_k() + k;
      const bool exists = unit_tile() < UNIT_TILES && step < K_STEPS;
#pragma unroll
      for (int pair = 0; pair < GATE_PAIRS; pair++)
#pragma unroll
        for (int part = 0; part < STATE_PARTS; part++)
          weights[k][pair][part] =
              exists ? __ldg(packed + fragment_index<StateFormat>(unit_tile(), K_STEPS, step, pair, part)) : uint4{};
    }
  }

  // Sets the gate pairs FIRST to LAST of `sums`, in the cell threads.
  template <int FIRST, int LAST>
  DEVICE void multiply(const StateTile& h, float scale, Sums (&sums)[2]) {
    Accumulator<StateFormat, WARP_K_STEPS> accumulators[GATE_PAIRS];
#pragma unroll
    for (int k = 0; k < WARP_K_STEPS; k += 2) {
      u32 b[4][STATE_PARTS];
#pragma unroll
      for (int part = 0; part < STATE_PARTS; part++) {
        const u32* row = &h.words[part][((first_k() + k) * K_STEP + lane()) * 4];
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(b[0][part]), "=r"(b[1][part]), "=r"(b[2][part]), "=r"(b[3][part])
                     : "r"(shared_address(row)) : "memory");
      }
#pragma unroll
      for (int next = 0; next < 2 && k + next < WARP_K_STEPS; next++)
#pragma unroll
        for (int pair = FIRST; pair <= LAST; pair++)
          accumulators[pair].add(k + next, weights[k + next][pair], b[2 * next], b[2 * next + 1]);
    }
    float4 totals[GATE_PAIRS];
#pragma unroll
    for (int pair = FIRST; pair <= LAST; pair++) {
      const auto& each = accumulators[pair];
      totals[pair] = {each.total(0, 0), each.total(0, 1), each.total(1, 0), each.total(1, 1)};
    }
    if constexpr (SPLITS > 1) add_splits<FIRST, LAST>(totals);
#pragma unroll
    for (int pair = FIRST; pair <= LAST; pair++) {
      sums[0][2 * pair] = scale * totals[pair].x, sums[0][2 * pair + 1] = scale * totals[pair].z;
      sums[1][2 * pair] = scale * totals[pair].y, sums[1][2 * pair + 1] = scale * totals[pair].w;
    }
  }

 private:
  static DEVICE int first_k() { return HAS_CELL ? 0 : k_split() * WARP_K_STEPS; }

  template <int FIRST, int LAST>
  DEVICE void add_splits(float4 (&totals)[GATE_PAIRS]) {
    auto slot = [&](int split, int pair) -> float4& {
      const int row = (set * (SPLITS - 1) + split - 1) * GATE_PAIRS + pair;
      return shared.sums[row * CELL_THREADS + threadIdx.x % CELL_THREADS];
    };
    if (!HAS_CELL)
#pragma unroll
      for (int pair = FIRST; pair <= LAST; pair++) slot(k_split(), pair) = totals[pair];
    sync_recurrent_warps();
    if (HAS_CELL)
#pragma unroll
      for (int split = 1; split < SPLITS; split++)
#pragma unroll
        for (int pair = FIRST; pair <= LAST; pair++) {
          const float4 more = slot(split, pair);
          totals[pair].x += more.x, totals[pair].y += more.y, totals[pair].z += more.z, totals[pair].w += more.w;
        }
    set ^= 1;
  }

  uint4 weights[WARP_K_STEPS][GATE_PAIRS][STATE_PARTS];
  PartialSums& shared;
  int set = 0;
};

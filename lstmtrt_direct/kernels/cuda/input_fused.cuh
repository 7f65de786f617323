// x W is computed in the same launch, by warps of its own that run ahead of the recurrence.
//
// Each of these warps computes one tick of a chunk, for all of the block's units, with W read through L1. Chunks
// alternate between two buffers, and the whole block meets once for each.
#pragma once
#include "cell.cuh"
#include "mma.cuh"

class Input {
 public:
  struct Shared { float4 sums[2 * INPUT_WARPS][2][CELL_THREADS]; };

  DEVICE Input(const CellArguments&, const Work&, Shared& shared) : shared(shared) {}

  static DEVICE void prefetch_weights(const CellArguments& cell) {
    constexpr int TILE_LINES = STEPS * GATE_PAIRS * PARTS * 4, LINE_FRAGMENTS = 8;
    const int first = blockIdx.x * BLOCK_TILES * TILE_LINES;
    const int end = min(first + BLOCK_TILES * TILE_LINES, UNIT_TILES * TILE_LINES);
    for (int line = first + threadIdx.x - RECURRENT_THREADS; line < end; line += 32 * INPUT_WARPS)
      asm volatile("prefetch.global.L1 [%0];" ::"l"(cell.input_weights + line * LINE_FRAGMENTS));
  }

  static DEVICE void produce(const CellArguments& cell, const Work& work, Shared& shared) {
    const int warp = (threadIdx.x - RECURRENT_THREADS) / 32;
    const int round_ticks = work.steps * work.row_tiles, ticks = work.rounds * round_ticks;
    for (int tick = warp; tick - warp < ticks; tick += INPUT_WARPS) {
      if (tick < ticks) {
        const int in_round = tick % round_ticks;
        const int row = work.readable(work.first_row(tick / round_ticks, in_round % work.row_tiles) + quad());
        multiply(cell, work.time(in_round / work.row_tiles), row, shared.sums[tick % (2 * INPUT_WARPS)]);
      }
      sync_with_input_warps();
    }
  }

  DEVICE void request(int, int) {}

  DEVICE void take(Sums (&sums)[2]) {
    const u32 slot = tick % (2 * INPUT_WARPS);
    skip();
#pragma unroll
    for (int row = 0; row < 2; row++) {
      const float4 gates = shared.sums[slot][row][threadIdx.x];
      sums[row][0] = gates.x, sums[row][1] = gates.y, sums[row][2] = gates.z, sums[row][3] = gates.w;
    }
  }

  DEVICE void skip() {
    if (tick++ % INPUT_WARPS == 0) sync_with_input_warps();
  }

 private:
  static constexpr int STEPS = ceil_div(INPUT, K_STEP), PARTS = InputFormat::COUNT;

  static DEVICE void multiply(const CellArguments& cell, int time, int row, float4 (&sums)[2][CELL_THREADS]) {
    u32 x[STEPS][2][PARTS];
    const float own_scale = load_row(cell.x, time, row, x);
    const float row_scales[2] = {
        __shfl_sync(~0u, own_scale, 8 * in_quad()), __shfl_sync(~0u, own_scale, 8 * in_quad() + 4)};
#pragma unroll(STEPS * PARTS <= 4 ? 4 : STEPS * PARTS <= 8 ? 2 : 1)
    for (int local = 0; local < BLOCK_TILES; local++) {
      const int tile = min(blockIdx.x * BLOCK_TILES + local, UNIT_TILES - 1);
      Accumulator<InputFormat, STEPS> pairs[2];
#pragma unroll
      for (int k = 0; k < STEPS; k++)
#pragma unroll
        for (int pair = 0; pair < GATE_PAIRS; pair++) {
          uint4 weights[PARTS];
#pragma unroll
          for (int part = 0; part < PARTS; part++)
            weights[part] = __ldg(cell.input_weights + fragment_index<InputFormat>(tile, STEPS, k, pair, part));
          pairs[pair].add(k, weights, x[k][0], x[k][1]);
        }
      const float unit_scale = __ldg(&cell.unit_weights[tile * TILE_UNITS + quad()].input_scale);
#pragma unroll
      for (int each = 0; each < 2; each++) {
        auto sum = [&](int gate) { return pairs[gate / 2].total(gate % 2, each) * unit_scale * row_scales[each]; };
        sums[each][local * 32 + lane()] = {sum(0), sum(1), sum(2), sum(3)};
      }
    }
  }

  // A quad holds one row. It is scaled by a power of two into FP16's range, and the result undoes that.
  static DEVICE float load_row(const View& x, int time, int row, u32 (&parts)[STEPS][2][PARTS]) {
    float values[STEPS * 4], largest = 0;
#pragma unroll
    for (int i = 0; i < STEPS * 4; i++) {
      const int column = i / 2 * 8 + 2 * in_quad() + i % 2;
      values[i] = column < INPUT ? to_float(*x.at<InputType>(time, row, column)) : 0;
      largest = fmaxf(largest, fabsf(values[i]));
    }
    largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, 1));
    largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, 2));
    const int biased_exponent = max(__float_as_int(largest) >> 23, 16) - 14;
    const float inverse = __int_as_float((254 - biased_exponent) << 23);
#pragma unroll
    for (int i = 0; i < STEPS * 2; i++)
      InputFormat::split(values[2 * i] * inverse, values[2 * i + 1] * inverse, parts[i / 2][i % 2]);
    return __int_as_float(biased_exponent << 23);
  }

  Shared& shared;
  u32 tick = 0;
};

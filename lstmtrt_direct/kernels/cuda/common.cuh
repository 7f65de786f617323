// What every part of the layer kernel shares: its arguments, its sizes and the place of each thread.
#pragma once

using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

#define DEVICE __device__ __forceinline__

struct Half { u16 bits; };

enum class CellKind { lstm, gru_reset_after, gru_reset_before, rnn };
enum class Padding { none, lengths, mask };
enum class Function {
  linear, sigmoid, tanh, relu, hard_sigmoid, hard_swish, clip, leaky_relu, elu, selu,
  softplus, softsign, silu, mish, gelu, gelu_tanh, exp,
};
struct Activation { Function function; float alpha, beta; };

// Written by compiler.py for each layer and launch shape.
#include "config.cuh"

DEVICE constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
DEVICE constexpr int larger(int a, int b) { return a > b ? a : b; }

// One MMA multiplies 16 rows of weights (two gates of eight units) by 16 entries of h, for eight batch rows.
constexpr int TILE_UNITS = 8, TILE_ROWS = 8, K_STEP = 16;
constexpr int GATES = CELL == CellKind::lstm ? 4 : CELL == CellKind::rnn ? 1 : 3;
constexpr int GATE_PAIRS = ceil_div(GATES, 2);
constexpr int UNIT_TILES = ceil_div(HIDDEN, TILE_UNITS);
constexpr int K_STEPS = ceil_div(HIDDEN, K_STEP);
constexpr int WARP_K_STEPS = ceil_div(K_STEPS, SPLITS);

constexpr int TURNS_PER_STEP = CELL == CellKind::gru_reset_before ? 2 : 1;  // exchanges of h

constexpr int CELL_THREADS = 32 * BLOCK_TILES;  // these also evaluate the cell and hold its state
constexpr int RECURRENT_THREADS = CELL_THREADS * SPLITS;
constexpr int THREADS = RECURRENT_THREADS + 32 * INPUT_WARPS;

// A strided tensor. Strides count entries, of which there are fewer than 2^32, and a null tensor is left out.
struct View {
  void* data;
  u32 time_stride, row_stride, column_stride;

  template <class T>
  DEVICE T* at(int time, int row, int column) const {
    return (T*)data + (time * time_stride + (row * row_stride + column * column_stride));
  }
};

struct UnitWeights { float bias[4], peephole[3], reset_bias, recurrent_scale, input_scale; };

struct CellArguments {
  View x, padding, initial_h, initial_c, y, final_h, final_c;
  const uint4 *recurrent_weights, *input_weights;  // MMA fragments, as packing.py lays them out
  const UnitWeights* unit_weights;
  int reverse;
};

struct Arguments {
  int steps, batch, row_tiles;
  u32* mailboxes;
  CellArguments cells[CELLS];
};

// The sequences that this block's team runs: `row_tiles` tiles of rows at a time, in `rounds` rounds.
struct Work {
  int steps, batch, row_tiles, rounds;
  int first_time, direction;

  DEVICE Work(const Arguments& arguments, const CellArguments& cell)
      : steps(arguments.steps), batch(arguments.batch), row_tiles(INTERLEAVED ? arguments.row_tiles : 1),
        rounds(ceil_div(ceil_div(batch, TILE_ROWS * row_tiles) - blockIdx.y, gridDim.y)),
        first_time(cell.reverse ? steps - 1 : 0), direction(cell.reverse ? -1 : 1) {}

  DEVICE int first_row(int round, int tile) const {
    return ((round * gridDim.y + blockIdx.y) * row_tiles + tile) * TILE_ROWS;
  }
  DEVICE int turns() const { return rounds * (steps * TURNS_PER_STEP + 1); }
  DEVICE int time(int step) const { return first_time + step * direction; }
  // Rows past the batch repeat the last one, and are never stored.
  DEVICE int readable(int row) const { return min(row, batch - 1); }
};

// An MMA leaves a thread with the sums of unit `quad()` for the rows 2 * `in_quad()` and the next.
DEVICE int lane() { return threadIdx.x % 32; }
DEVICE int quad() { return lane() / 4; }
DEVICE int in_quad() { return lane() % 4; }
DEVICE int tile_in_block() { return threadIdx.x / 32 % BLOCK_TILES; }
DEVICE int unit_tile() { return blockIdx.x * BLOCK_TILES + tile_in_block(); }
DEVICE int k_split() { return threadIdx.x / CELL_THREADS; }

DEVICE void sync_recurrent_warps() { asm volatile("bar.sync 1, %0;" ::"n"(RECURRENT_THREADS) : "memory"); }
DEVICE void sync_with_input_warps() { asm volatile("bar.sync 2, %0;" ::"n"(THREADS) : "memory"); }

// On compute capability 9.0, a launch may begin while the layer before it still runs, and load its weights meanwhile.
// It must wait here before it touches any tensor. After an ordinary launch this does nothing.
DEVICE void wait_for_earlier_work() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
#endif
}

DEVICE u32 shared_address(const void* pointer) { return (u32)__cvta_generic_to_shared(pointer); }

DEVICE float to_float(float x) { return x; }
DEVICE float to_float(Half x) {
  float y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits));
  return y;
}

// Predicated, since a branch would keep the compiler from working out the address while it waits for the product.
DEVICE void store_if(bool wanted, float* to, float x) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.f32 [%1], %2; }"
               ::"r"((u32)wanted), "l"(to), "f"(x));
}
DEVICE void store_if(bool wanted, Half* to, float x) {
  asm volatile("{ .reg .pred p; .reg .f16 h; setp.ne.u32 p, %0, 0; cvt.rn.f16.f32 h, %2; @p st.global.b16 [%1], h; }"
               ::"r"((u32)wanted), "l"(to), "f"(x));
}

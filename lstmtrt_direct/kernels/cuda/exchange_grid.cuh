// A team of any size, on any GPU, passes h through mailboxes in global memory, and so through L2.
//
// Each turn has a mailbox of its own, which the host fills with EMPTY first. No conversion gives those bits, so the
// data is its own flag and no fence is needed. The launch is cooperative: all blocks run together, or none starts.
#pragma once
#include "product.cuh"

class Exchange {
 public:
  struct Shared { StateTile received[2]; };
  struct SharedPerTile {};

  DEVICE Exchange(const Arguments& arguments, const Work& work, Shared& shared, SharedPerTile*)
      : mailboxes(arguments.mailboxes + (i64)(blockIdx.z * gridDim.y + blockIdx.y) * work.row_tiles * WORDS),
        turn_stride(gridDim.z * gridDim.y * work.row_tiles * WORDS), last_turn(work.turns() - 1), shared(shared) {}

  static DEVICE void start(const Work&, SharedPerTile*) {}

  DEVICE void send(int tile, u32 turn, const u32 (&parts)[STATE_PARTS]) {
#pragma unroll
    for (int part = 0; part < STATE_PARTS; part++) {
      const int word = part * PART_WORDS + own_word();
      asm volatile("st.relaxed.gpu.global.b32 [%0], %1;" ::"l"(mailbox(tile, turn) + word), "r"(parts[part]) : "memory");
      asm volatile("prefetch.global.L2 [%0];" ::"l"(mailbox(tile, min(turn + TURNS_AHEAD, last_turn)) + word));
    }
  }

  DEVICE const StateTile& receive(int tile, u32 turn) {
    StateTile& h = shared.received[set ^= 1];
#pragma unroll
    for (int first = 0; first < LOADS; first += LOADS_AT_ONCE) {
      auto word = [&](int load) { return 4 * ((first + load) * RECURRENT_THREADS + (int)threadIdx.x); };
      auto exists = [&](int load) { return first + load < LOADS && word(load) < WORDS; };
      uint4 loaded[LOADS_AT_ONCE];
      for (u32 tries = 0, largest = EMPTY; largest == EMPTY; tries++) {
        if (tries == MOST_TRIES) __trap();
        largest = 0;
#pragma unroll
        for (int load = 0; load < LOADS_AT_ONCE; load++)
          if (exists(load))
            asm volatile("ld.relaxed.gpu.global.v4.b32 {%0,%1,%2,%3}, [%4];"
                         : "=r"(loaded[load].x), "=r"(loaded[load].y), "=r"(loaded[load].z), "=r"(loaded[load].w)
                         : "l"(mailbox(tile, turn) + word(load)) : "memory");
#pragma unroll
        for (int load = 0; load < LOADS_AT_ONCE; load++)
          if (exists(load))
            largest = max(largest, max(max(loaded[load].x, loaded[load].y), max(loaded[load].z, loaded[load].w)));
      }
#pragma unroll
      for (int load = 0; load < LOADS_AT_ONCE; load++)
        if (exists(load)) *(uint4*)&h.words[word(load) / PART_WORDS][word(load) % PART_WORDS] = loaded[load];
    }
    __syncwarp();
    sync_recurrent_warps();
    return h;
  }

 private:
  static constexpr u32 EMPTY = ~0u;
  static constexpr int PART_WORDS = SENT_UNITS * TILE_ROWS / 2, WORDS = STATE_PARTS * PART_WORDS;
  static constexpr int LOADS = ceil_div(WORDS / 4, RECURRENT_THREADS);
  static constexpr int LOADS_AT_ONCE = ceil_div(LOADS, ceil_div(LOADS, 8));
  static constexpr int TURNS_AHEAD = 3;
  // Half a minute or so of running. A fault that stops one block then ends in a CUDA error, and not in a hang.
  static constexpr u32 MOST_TRIES = 1 << 26;

  DEVICE u32* mailbox(int tile, u32 turn) const { return mailboxes + (u64)turn * turn_stride + tile * WORDS; }

  u32* mailboxes;
  const u32 turn_stride, last_turn;
  Shared& shared;
  int set = 0;
};

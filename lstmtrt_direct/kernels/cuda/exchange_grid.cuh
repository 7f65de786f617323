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
        turn_stride(gridDim.z * gridDim.y * work.row_tiles * WORDS), last_turn(work.turns() - 1),
        row_tiles(work.row_tiles), shared(shared) {
    loaded[0].x = EMPTY;
  }

  static DEVICE void start(const Work&, SharedPerTile*) {}

  DEVICE void send(int tile, u32 turn, const u32 (&parts)[STATE_PARTS]) {
#pragma unroll
    for (int part = 0; part < STATE_PARTS; part++) {
      const int at = part * PART_WORDS + own_word();
      asm volatile("st.relaxed.gpu.global.b32 [%0], %1;" ::"l"(mailbox(tile, turn) + at), "r"(parts[part]) : "memory");
      asm volatile("prefetch.global.L2 [%0];" ::"l"(mailbox(tile, min(turn + TURNS_AHEAD, last_turn)) + at));
    }
  }

  DEVICE const StateTile& receive(int tile, u32 turn) {
    StateTile& h = shared.received[set ^= 1];
#pragma unroll
    for (int first = 0; first < LOADS; first += LOADS_AT_ONCE) {
      if (!LOADS_EARLY) load(mailbox(tile, turn), first);
      for (u32 tries = 0; is_incomplete(first); tries++) {
        if (tries == MOST_TRIES) __trap();
        load(mailbox(tile, turn), first);
      }
#pragma unroll
      for (int i = 0; i < LOADS_AT_ONCE; i++)
        if (const int at = word(first + i); exists(first + i))
          *(uint4*)&h.words[at / PART_WORDS][at % PART_WORDS] = loaded[i];
    }
    if (LOADS_EARLY) load(tile + 1 < row_tiles ? mailbox(tile + 1, turn) : mailbox(0, min(turn + 1, last_turn)), 0);
    __syncwarp();
    sync_recurrent_warps();
    return h;
  }

 private:
  static constexpr u32 EMPTY = ~0u;
  static constexpr int PART_WORDS = SENT_UNITS * TILE_ROWS / 2, WORDS = STATE_PARTS * PART_WORDS;
  static constexpr int LOADS = ceil_div(WORDS / 4, RECURRENT_THREADS);
  static constexpr int LOADS_AT_ONCE = ceil_div(LOADS, ceil_div(LOADS, 8));
  // The next tile's h was sent some ticks ago, so it can be on its way during this tile's product.
  static constexpr bool LOADS_EARLY = INTERLEAVED && TURNS_PER_STEP == 1 && LOADS <= 4;
  static constexpr int TURNS_AHEAD = 3;
  // Half a minute or so of running. A fault that stops one block then ends in a CUDA error, and not in a hang.
  static constexpr u32 MOST_TRIES = 1 << 26;

  static DEVICE int word(int load) { return 4 * (load * RECURRENT_THREADS + (int)threadIdx.x); }
  static DEVICE bool exists(int load) { return load < WORDS / 4 / RECURRENT_THREADS || word(load) < WORDS; }

  DEVICE void load(const u32* from, int first) {
#pragma unroll
    for (int i = 0; i < LOADS_AT_ONCE; i++)
      if (exists(first + i))
        asm volatile("ld.relaxed.gpu.global.v4.b32 {%0,%1,%2,%3}, [%4];"
                     : "=r"(loaded[i].x), "=r"(loaded[i].y), "=r"(loaded[i].z), "=r"(loaded[i].w)
                     : "l"(from + word(first + i)) : "memory");
  }

  DEVICE bool is_incomplete(int first) const {
    u32 largest = 0;
#pragma unroll
    for (int i = 0; i < LOADS_AT_ONCE; i++)
      if (exists(first + i)) largest = max(largest, max(max(loaded[i].x, loaded[i].y), max(loaded[i].z, loaded[i].w)));
    return largest == EMPTY;
  }

  DEVICE u32* mailbox(int tile, u32 turn) const { return mailboxes + (u64)turn * turn_stride + tile * WORDS; }

  u32* mailboxes;
  const u32 turn_stride, last_turn;
  const int row_tiles;
  Shared& shared;
  uint4 loaded[LOADS_AT_ONCE] = {};
  int set = 0;
};

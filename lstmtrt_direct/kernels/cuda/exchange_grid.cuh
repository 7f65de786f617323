// A team of any size, on any GPU, passes h through mailboxes in global memory, which stay in L2.
//
// Each 64-bit message carries a bit that flips whenever its slot is reused, so the data is its own flag and no fence
// is needed. The host zeroes the mailboxes first. The launch is cooperative: all blocks run together, or none starts.
#pragma once
#include "product.cuh"

class Exchange {
 public:
  struct Shared { StateTile received[2]; };
  struct SharedPerTile {};

  DEVICE Exchange(const Arguments& arguments, const Work& work, Shared& shared, SharedPerTile*)
      : mailboxes(arguments.mailboxes + (i64)(blockIdx.z * gridDim.y + blockIdx.y) * work.row_tiles * 2 * MESSAGES),
        shared(shared) {}

  static DEVICE void start(const Work&, SharedPerTile*) {}

  // The flag takes the last bit of the lowest part, or of an empty word.
  DEVICE void send(int tile, u32 turn, const u32 (&parts)[STATE_PARTS]) {
#pragma unroll
    for (int part = 0; part < MESSAGES_PER_WORD; part++) {
      const u32 second = has_second(part) ? parts[STATE_PARTS - 1] & ~1u : 0;
      const u64 message = (u64)(second | flag(turn)) << 32 | parts[part];
      u64* to = mailbox(tile, turn) + part * WORDS + own_word();
      asm volatile("st.relaxed.gpu.global.b64 [%0], %1;" ::"l"(to), "l"(message) : "memory");
    }
  }

  DEVICE const StateTile& receive(int tile, u32 turn) {
    StateTile& h = shared.received[set ^= 1];
#pragma unroll
    for (int part = 0; part < MESSAGES_PER_WORD; part++)
#pragma unroll
      for (int first = 0; first < LOADS; first += LOADS_AT_ONCE) {
        auto word = [&](int load) { return 2 * ((first + load) * RECURRENT_THREADS + (int)threadIdx.x); };
        auto exists = [&](int load) { return first + load < LOADS && word(load) < WORDS; };
        u64 messages[LOADS_AT_ONCE][2];
        for (int tries = 0, missing = 1; missing; tries++) {
          if (tries == MOST_TRIES) __trap();
          missing = 0;
#pragma unroll
          for (int load = 0; load < LOADS_AT_ONCE; load++)
            if (exists(load))
              asm volatile("ld.relaxed.gpu.global.v2.b64 {%0, %1}, [%2];"
                           : "=l"(messages[load][0]), "=l"(messages[load][1])
                           : "l"(mailbox(tile, turn) + part * WORDS + word(load)) : "memory");
#pragma unroll
          for (int load = 0; load < LOADS_AT_ONCE; load++)
            if (exists(load))
              missing |= ((high(messages[load][0]) ^ flag(turn)) | (high(messages[load][1]) ^ flag(turn))) & 1;
        }
#pragma unroll
        for (int load = 0; load < LOADS_AT_ONCE; load++)
          if (exists(load)) {
            const u64 a = messages[load][0], b = messages[load][1];
            *(uint2*)&h.words[part][word(load)] = {(u32)a, (u32)b};
            if (has_second(part)) *(uint2*)&h.words[STATE_PARTS - 1][word(load)] = {high(a) & ~1u, high(b) & ~1u};
          }
      }
    __syncwarp();
    sync_recurrent_warps();
    return h;
  }

 private:
  static constexpr int WORDS = SENT_UNITS * TILE_ROWS / 2;
  static constexpr int MESSAGES_PER_WORD = larger(1, STATE_PARTS - 1);
  static constexpr int MESSAGES = WORDS * MESSAGES_PER_WORD;
  static constexpr int LOADS = ceil_div(WORDS / 2, RECURRENT_THREADS);
  static constexpr int LOADS_AT_ONCE = ceil_div(LOADS, ceil_div(LOADS, 8));
  // Half a minute or so of running. A fault that stops one block then ends in a CUDA error, and not in a hang.
  static constexpr int MOST_TRIES = 1 << 26;

  static DEVICE bool has_second(int part) { return part == STATE_PARTS - 2; }
  static DEVICE u32 flag(u32 turn) { return turn / 2 % 2 ^ 1; }
  static DEVICE u32 high(u64 message) { return message >> 32; }
  DEVICE u64* mailbox(int tile, u32 turn) const { return mailboxes + (tile * 2 + turn % 2) * MESSAGES; }

  u64* mailboxes;
  Shared& shared;
  int set = 0;
};

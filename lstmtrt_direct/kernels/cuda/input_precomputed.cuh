// x W comes from a TensorRT plan, with the gates of each unit side by side. It is loaded one tick ahead.
#pragma once
#include "cell.cuh"

class Input {
 public:
  struct Shared {};

  DEVICE Input(const CellArguments& cell, const Work& work, Shared&)
      : x(cell.x), work(work), column((min(unit_tile(), UNIT_TILES - 1) * TILE_UNITS + quad()) * GATES) {}

  static DEVICE void prefetch_weights(const CellArguments&) {}
  static DEVICE void produce(const CellArguments&, const Work&, Shared&) {}

  DEVICE void request(int step, int first_row) {
    auto entry = [&](int step, int row) {
      return x.at<InputType>(work.time(step), work.readable(first_row + 2 * in_quad() + row), column);
    };
#pragma unroll
    for (int row = 0; row < 2; row++) load(entry(step, row), requested[row]);
    asm volatile("prefetch.global.L2 [%0];" ::"l"(entry(min(step + STEPS_AHEAD, work.steps - 1), quad() % 2)));
  }

  DEVICE void take(Sums (&sums)[2]) {
#pragma unroll
    for (int row = 0; row < 2; row++)
#pragma unroll
      for (int gate = 0; gate < GATES; gate++) {
        const u32 word = requested[row][gate / GATES_PER_WORD] >> gate % GATES_PER_WORD * 16;
        sums[row][gate] = IN_HALVES ? to_float(Half{(u16)word}) : __uint_as_float(word);
      }
  }

  DEVICE void skip() {}

 private:
  static constexpr int STEPS_AHEAD = 4;
  static constexpr bool IN_HALVES = sizeof(InputType) == 2;
  static constexpr int GATES_PER_WORD = IN_HALVES && GATES == 4 ? 2 : 1, WORDS = GATES / GATES_PER_WORD;

  // The words stay as they were loaded until they are taken: any work on them would wait for the load.
  static DEVICE void load(const InputType* from, u32 (&words)[WORDS]) {
    if constexpr (GATES == 4) {
      struct alignas(4 * sizeof(InputType)) Vector { u32 words[WORDS]; };
      *(Vector*)words = *(const Vector*)from;
    } else {
#pragma unroll
      for (int gate = 0; gate < GATES; gate++)
        if (IN_HALVES) asm volatile("ld.global.u16 %0, [%1];" : "=r"(words[gate]) : "l"(from + gate));
        else words[gate] = *(const u32*)(from + gate);
    }
  }

  const View& x;
  const Work& work;
  const int column;
  alignas(16) u32 requested[2][WORDS];
};

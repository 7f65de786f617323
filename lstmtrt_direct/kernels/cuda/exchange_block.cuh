// A team of one block passes h through its own shared memory.
#pragma once
#include "product.cuh"

class Exchange {
 public:
  struct Shared {};
  struct SharedPerTile { StateTile slots[2]; };

  DEVICE Exchange(const Arguments&, const Work&, Shared&, SharedPerTile* tiles) : tiles(tiles) {}

  static DEVICE void start(const Work&, SharedPerTile*) {}

  DEVICE void send(int tile, u32 turn, const u32 (&parts)[STATE_PARTS]) {
#pragma unroll
    for (int part = 0; part < STATE_PARTS; part++) tiles[tile].slots[turn % 2].words[part][own_word()] = parts[part];
  }

  DEVICE const StateTile& receive(int tile, u32 turn) {
    sync_recurrent_warps();
    return tiles[tile].slots[turn % 2];
  }

 private:
  SharedPerTile* tiles;
};

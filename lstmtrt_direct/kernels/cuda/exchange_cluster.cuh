// A team that is a thread-block cluster writes h into each member's shared memory, where an mbarrier counts the
// bytes. The hardware runs a cluster's blocks together, so a wait always ends. It needs compute capability 9.0.
#pragma once
#include "product.cuh"

class Exchange {
 public:
  struct Shared {};
  struct SharedPerTile {
    StateTile slots[2];
    u64 barriers[2];
  };

  DEVICE Exchange(const Arguments&, const Work&, Shared&, SharedPerTile* tiles) : tiles(tiles) {}

  // No block may write to another before that one's memory and barriers are ready.
  static DEVICE void start(const Work& work, SharedPerTile* tiles) {
    if (threadIdx.x < 2 * work.row_tiles) {
      const u32 barrier = shared_address(&tiles[threadIdx.x / 2].barriers[threadIdx.x % 2]);
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    __syncwarp();
    asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
  }

  DEVICE void send(int tile, u32 turn, const u32 (&parts)[STATE_PARTS]) {
    const u32 barrier = shared_address(&tiles[tile].barriers[turn % 2]);
#pragma unroll
    for (int part = 0; part < STATE_PARTS; part++) {
      const u32 to = shared_address(&tiles[tile].slots[turn % 2].words[part][own_word()]);
#pragma unroll
      for (int block = 0; block < TEAM_BLOCKS; block++)
        asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
                     ::"r"(in_block(to, block)), "r"(parts[part]), "r"(in_block(barrier, block)) : "memory");
    }
    asm volatile("{ .reg .pred first; setp.eq.u32 first, %0, 0;"
                 "@first mbarrier.arrive.expect_tx.shared::cta.b64 _, [%1], %2; }"
                 ::"r"(threadIdx.x), "r"(barrier), "n"(BYTES) : "memory");
  }

  DEVICE const StateTile& receive(int tile, u32 turn) {
    asm volatile("{ .reg .pred done; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
                 "@!done bra AGAIN; }"
                 ::"r"(shared_address(&tiles[tile].barriers[turn % 2])), "r"(turn / 2 % 2) : "memory");
    __syncwarp();
    return tiles[tile].slots[turn % 2];
  }

 private:
  static constexpr int BYTES = STATE_PARTS * SENT_UNITS * TILE_ROWS * 2;

  static DEVICE u32 in_block(u32 address, int block) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
    return address;
  }

  SharedPerTile* tiles;
};

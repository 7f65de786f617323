// A whole recurrent layer in one launch, with its length and batch as arguments.
//
// The grid is (blocks of a team, teams, cells). A team shares out one cell's units, and runs some of the batch's rows
// through every step. One step of one tile of eight rows is a tick: wait for h, multiply, evaluate the cell, and send
// the new h to the team. A team with several tiles takes them in turn, which hides the wait.
//
// In shared memory, h alternates between two slots. Nobody can send turn n + 2 before everybody has sent turn n + 1,
// and so has finished reading turn n.
#include "common.cuh"
#include EXCHANGE_HEADER
#include INPUT_HEADER

struct ThreadState { State rows[2]; };

// The dynamic shared memory holds one Shared, then a SharedPerTile and the waiting states for each tile of rows.
struct alignas(16) Shared {
  PartialSums product;
  Input::Shared input;
  Exchange::Shared exchange;
};
static_assert(sizeof(Shared) <= FIXED_SHARED_BYTES);
static_assert(sizeof(Exchange::SharedPerTile) + INTERLEAVED * CELL_THREADS * sizeof(ThreadState) <= TILE_SHARED_BYTES);

template <bool HAS_CELL>
class Recurrence {
 public:
  DEVICE Recurrence(const Arguments& arguments, const CellArguments& cell, const Work& work, Shared& shared,
                    Exchange::SharedPerTile* tiles)
      : cell(cell), work(work), product(cell.recurrent_weights, shared.product), input(cell, work, shared.input),
        exchange(arguments, work, shared.exchange, tiles), unit(unit_tile() * TILE_UNITS + quad()),
        weights(cell.unit_weights[min(unit, HIDDEN - 1)]),
        waiting((ThreadState*)(tiles + work.row_tiles * (sizeof(*tiles) > 1)) + threadIdx.x) {}

  DEVICE void run(int round) {
    request(round, 0, 0);
    for (int tile = 0; tile < work.row_tiles && HAS_CELL; tile++) begin(round, tile);
    for (int step = 0; step < work.steps; step++) {
      for (int tile = 0; tile < work.row_tiles; tile++) tick(round, step, tile);
      turn += TURNS_PER_STEP;
    }
    for (int tile = 0; tile < work.row_tiles; tile++) finish(round, tile);
    turn++;
  }

 private:
  DEVICE void begin(int round, int tile) {
#pragma unroll
    for (int each = 0; each < 2; each++) {
      const int row = work.readable(own_row(round, tile, each));
      auto initial = [&](const View& view) { return view.data && has_unit() ? *view.at<float>(0, row, unit) : 0; };
      state.rows[each] = {initial(cell.initial_h), initial(cell.initial_c), 0};
    }
    send(tile, turn, state.rows[0].h, state.rows[1].h);
    set_aside(tile);
  }

  DEVICE void tick(int round, int step, int tile) {
    Sums x[2] = {}, r[2];
    HAS_CELL ? input.take(x) : input.skip();
    bool is_real[2];
#pragma unroll
    for (int each = 0; each < 2; each++) {
      is_real[each] = PADDING == Padding::none || padding[each] > (PADDING == Padding::mask ? 0 : work.time(step));
#pragma unroll
      for (int gate = 0; gate < GATES; gate++) x[each][gate] += weights.bias[gate];
    }
    const bool is_last_tile = tile + 1 == work.row_tiles;
    if (HAS_CELL) take_up(tile);
    request(round, min(step + is_last_tile, work.steps - 1), is_last_tile ? 0 : tile + 1);

    u32 now = turn;
    if constexpr (CELL == CellKind::gru_reset_before) {
      product.template multiply<0, 0>(exchange.receive(tile, now++), weights.recurrent_scale, r);
      auto reset = [&](int each) { return reset_gate(x[each], r[each]) * state.rows[each].h; };
      if (HAS_CELL) send(tile, now, reset(0), reset(1));
    }
    constexpr int FIRST_PAIR = CELL == CellKind::gru_reset_before;
    product.template multiply<FIRST_PAIR, GATE_PAIRS - 1>(exchange.receive(tile, now), weights.recurrent_scale, r);
    if (!HAS_CELL) return;

#pragma unroll
    for (int each = 0; each < 2; each++)
      state.rows[each] = advanced(x[each], r[each], state.rows[each], weights, is_real[each]);
    send(tile, now + 1, state.rows[0].h, state.rows[1].h);
    set_aside(tile);
#pragma unroll
    for (int each = 0; each < 2; each++)
      write<OutputType>(cell.y, work.time(step), own_row(round, tile, each), state.rows[each].y);
  }

  // The last h was sent too, which spares every tick a branch. A block must not leave before it has arrived.
  DEVICE void finish(int round, int tile) {
    if (TEAM_BLOCKS > 1 || round + 1 < work.rounds) exchange.receive(tile, turn);
    if (!HAS_CELL) return;
    take_up(tile);
#pragma unroll
    for (int each = 0; each < 2; each++) {
      write<float>(cell.final_h, 0, own_row(round, tile, each), state.rows[each].h);
      write<float>(cell.final_c, 0, own_row(round, tile, each), state.rows[each].c);
    }
  }

  // Starts the loads that a later tick needs.
  DEVICE void request(int round, int step, int tile) {
    if (!HAS_CELL) return;
    input.request(step, work.first_row(round, tile));
#pragma unroll
    for (int each = 0; each < 2; each++) {
      const int row = work.readable(own_row(round, tile, each));
      if (PADDING != Padding::none) padding[each] = *cell.padding.at<PaddingType>(work.time(step), row, 0);
    }
  }

  // A unit past the layer's width must send zero: its weights are zero, but infinity times zero is not.
  DEVICE void send(int tile, u32 turn, float first, float second) {
    u32 parts[STATE_PARTS];
    StateFormat::split(has_unit() ? first : 0, has_unit() ? second : 0, parts);
    exchange.send(tile, turn, parts);
  }

  template <class T>
  DEVICE void write(const View& view, int time, int row, float value) const {
    store_if((view.data != nullptr) & has_unit() & (row < work.batch), view.at<T>(time, row, unit), value);
  }

  DEVICE void set_aside(int tile) { if (INTERLEAVED) waiting[tile * CELL_THREADS] = state; }
  DEVICE void take_up(int tile) { if (INTERLEAVED) state = waiting[tile * CELL_THREADS]; }
  DEVICE int own_row(int round, int tile, int each) const { return work.first_row(round, tile) + 2 * in_quad() + each; }
  DEVICE bool has_unit() const { return SENT_UNITS == HIDDEN || unit < HIDDEN; }

  const CellArguments& cell;
  const Work& work;
  RecurrentProduct<HAS_CELL> product;
  Input input;
  Exchange exchange;
  const int unit;
  const UnitWeights weights;
  ThreadState* const waiting;
  ThreadState state = {};
  int padding[2] = {};
  u32 turn = 0;
};

extern "C" __global__ void CLUSTER_DIMS __launch_bounds__(THREADS, 1)
recurrent_layer(const __grid_constant__ Arguments arguments) {
  extern __shared__ uint4 memory[];
  Shared& shared = *(Shared*)memory;
  auto* tiles = (Exchange::SharedPerTile*)(&shared + 1);
  const CellArguments& cell = arguments.cells[CELLS == 1 ? 0 : blockIdx.z];
  const Work work(arguments, cell);

  // The product reads entries of h that no unit writes, so they must be finite.
  auto prepare = [&] {
    if constexpr (HELD_UNITS > SENT_UNITS) {
      const int size = (sizeof(Shared) + work.row_tiles * sizeof(*tiles)) / sizeof(uint4);
      for (int i = threadIdx.x; i < size; i += THREADS) memory[i] = {};
      __syncwarp();
      sync_with_input_warps();
    }
    Exchange::start(work, tiles);
    wait_for_earlier_work();
  };

  auto run = [&](auto recurrence) {
    prepare();  // the weights are on their way meanwhile
    for (int round = 0; round < work.rounds; round++) recurrence.run(round);
  };

  if (THREADS == CELL_THREADS || threadIdx.x < CELL_THREADS) {
    run(Recurrence<true>(arguments, cell, work, shared, tiles));
  } else if (SPLITS > 1 && threadIdx.x < RECURRENT_THREADS) {
    run(Recurrence<false>(arguments, cell, work, shared, tiles));
  } else {
    Input::prefetch_weights(cell);
    prepare();
    Input::produce(cell, work, shared.input);
  }
}

// LayerNorm, RMSNorm and quantization to FP8. A team of threads holds a row in its registers, so
// that each byte crosses the memory bus once.
//
// The problem sets DTYPE, WEIGHT_DTYPE, OUT_DTYPE, NORM, SCALING, HAS_SCALE, HAS_BIAS,
// HAS_RESIDUAL, ALIGNED and RAGGED. The configuration and the width of a row set:
//
//   VECTORS   how many 16-byte vectors a thread holds
//   TEAM      whether lanes, warps or blocks share a row
//   LANES     how many lanes of a warp do
//   STREAMED  the row is wider than the team's registers, and is read in rounds, more than once
//   PRELOAD   scale and bias are loaded beside x, not after the statistics
#include "layernorm/output.cuh"

DEVICE void save_statistics(const layernorm_params &p, u32 row, const Statistics &statistics)
{
    if (NORM == NORM_NONE || Team::member() != 0 || row >= p.rows)
        return;
    if (p.mean)
        p.mean[row] = statistics.mean;
    if (p.rstd)
        p.rstd[row] = statistics.rstd;
}

extern "C" __global__ void layernorm(const __grid_constant__ layernorm_params p)
{
    const u32 index = Team::row(p.rows_per_block);
    const Row row(p, index);
    const Slice first = row.slice(NORM == NORM_NONE ? rounds(p) - 1 : 0);
    if (blockIdx.x < (p.may_prefetch ? p.prefetching_blocks : 1))
        prefetch(p, row, first, index == 0);
    Team::assemble(STATISTICS_EXCHANGES + (SCALING == SCALING_ROW));
    wait_for_previous_kernel();
    let_next_kernel_start();

    // The second trigger only keeps ptxas from putting some loads off until others have arrived.
    const Fringe fringe(p, row);
    Body body;
    Affine affine;
    body.start_loading(row, first);
    if (PRELOAD)
        affine.load(p, first, 0);
    let_next_kernel_start();

    // No stride is negative, but asking fetches that line of `p` while the row is loading.
    if ((p.rows_ahead > 0) & (SCALING == SCALING_NONE || p.out_scale.stride >= 0)) {
        const Row next(p, index + p.rows_ahead);
        prefetch(p, next, next.slice(0), false);
    }

    const Destination to(p, row.index);
    body.add_residual();
    with_statistics(p, row, body, fringe, [&](const Statistics &statistics) {
        write_row(p, row, body, fringe, statistics, affine, to);
        save_statistics(p, index, statistics);
    });
}

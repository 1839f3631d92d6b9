// The backward pass with each byte read once. A few blocks for each SM take turns at the rows. A
// thread has the same columns in every row, so it keeps their sums for dweight and dbias in
// registers. Each block writes its sums to the workspace, and a second kernel adds those up.
//
// VECTORS, TEAM and LANES are as in the forward pass. STAGES is how many rows a team has in its
// ring.
#include "layernorm_backward/ring.cuh"

constexpr int QUAD = sizeof(float4) / sizeof(float);

// Of each array in a row of the partial sums.
DEVICE u32 padded_cols(const Params &p)
{
    return (p.cols + WIDTH - 1) / WIDTH * WIDTH;
}

DEVICE u32 quads_in_partial_row(const Params &p)
{
    return ColumnSums::ARRAYS * padded_cols(p) / QUAD;
}

DEVICE float4 operator+(float4 a, float4 b)
{
    return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

// Loads of weights would queue behind the ring's copies, so they stay in registers if they fit
// there beside the sums.
constexpr bool HOLDS_WEIGHTS =
    VECTORS * (WeightVector::WORDS + ColumnSums::ARRAYS * WIDTH) <= BACKWARD_HELD_REGISTERS;

// One thread's columns, through all of its rows.
class Worker
{
    const Params &p;
    const Slice columns;
    WeightVector weights[VECTORS];
    ColumnSums sums[VECTORS];

    DEVICE Terms terms_of(const Stage &stage, int v) const
    {
        return Terms(stage.dy(v), stage.x(v),
                     HOLDS_WEIGHTS ? weights[v] : load_weight(p, columns, v), stage.statistics());
    }

    // The compiler would widen them once for all rows, into registers that are not there.
    DEVICE void keep_weights_packed()
    {
#pragma unroll
        for (int v = 0; v < VECTORS; v++)
            if (HAS_WEIGHT && HOLDS_WEIGHTS && !KEEPS_TERMS)
                for (u32 &word : weights[v].word)
                    asm volatile("" : "+r"(word));
    }

  public:
    DEVICE explicit Worker(const Params &p) : p(p), columns(Slice::in_round(0, p.cols, 0))
    {
        if (HAS_WEIGHT && HOLDS_WEIGHTS)
            columns.load(weights, static_cast<const Weight *>(p.weight));
    }

    // Successive rows alternate between two exchanges, so that each needs only one barrier.
    DEVICE void take_row(u32 index, const Stage &stage, int exchange)
    {
        keep_weights_packed();
        Terms kept[VECTORS];
        float2 row_sums = {};
#pragma unroll
        for (int v = 0; v < VECTORS; v++) {
            sums[v].include(stage.dy(v), stage.x(v), stage.statistics());
            kept[v] = terms_of(stage, v);
            row_sums = v == 0 ? kept[v].sums() : TwoSums::combine(row_sums, kept[v].sums());
        }
        if (!WANTS_DX)
            return;

        const InputGradient gradient(p, stage.statistics(),
                                     Team::reduce<TwoSums>(row_sums, exchange));
        if (!KEEPS_TERMS) // a memory barrier, or the compiler keeps the terms whatever room there
                          // is
            __syncwarp();
        keep_weights_packed();
        const Row row(p, index);
#pragma unroll
        for (int v = 0; v < VECTORS; v++)
            row.slice().store(
                row.dx, v,
                gradient(KEEPS_TERMS ? kept[v] : terms_of(stage, v), stage.dresidual(v)));
    }

    // Lays the team's sums out as a row of the partial sums.
    DEVICE void put_sums(float4 *row) const
    {
#pragma unroll
        for (int v = 0; v < VECTORS; v++) {
#pragma unroll
            for (int i = 0; i < ColumnSums::ARRAYS * WIDTH; i += QUAD) {
                const float *sum = sums[v].sums + i;
                const u32 column = columns.column + v * Slice::STEP + i % WIDTH;
                if (columns.has_element(v, 0))
                    row[(i / WIDTH * padded_cols(p) + column) / QUAD] = {sum[0], sum[1], sum[2],
                                                                         sum[3]};
            }
        }
    }
};

// Adds up the teams' rows into the block's.
DEVICE void write_partial_row(const Params &p, const float4 *of_teams)
{
    const u32 quads = quads_in_partial_row(p);
    float4 *partial = reinterpret_cast<float4 *>(p.partials) + u64(blockIdx.x) * quads;
    for (u32 quad = thread_in_block(); quad < quads; quad += threads_in_block()) {
        float4 total = of_teams[quad];
#pragma unroll 4
        for (u32 team = 1; team < blockDim.y; team++)
            total = total + of_teams[team * quads + quad];
        partial[quad] = total;
    }
}

extern "C" __global__ void layernorm_backward(const __grid_constant__ Params p)
{
    extern __shared__ float4 shared[];
    const u32 step = gridDim.x * blockDim.y;
    wait_for_previous_kernel();
    Ring ring(p, shared, Team::row(blockDim.y), step);
    Worker worker(p);
    let_next_kernel_start();

    // All teams of a block make as many turns, since they share its barrier.
    int exchange = 0;
    for (u32 first = blockIdx.x * blockDim.y; first < p.rows; first += step, exchange ^= 1)
        worker.take_row(first + threadIdx.y, ring.advance(), exchange);

    Ring::drain();
    worker.put_sums(shared + threadIdx.y * quads_in_partial_row(p));
    __syncthreads();
    write_partial_row(p, shared);
}

extern "C" __global__ void layernorm_backward_finish(const __grid_constant__ Params p)
{
    constexpr int BATCH = 5; // one is enough for a row from each SM of any GPU so far
    using Threads = Stripe<BACKWARD_FINISH_COLS / QUAD>;
    const u32 quads = quads_in_partial_row(p), padded = padded_cols(p);
    const u32 quad = blockIdx.x * (BACKWARD_FINISH_COLS / QUAD) + Threads::lane();
    const u32 rows = quad < quads ? p.partial_rows : 0;
    const float4 *column = reinterpret_cast<const float4 *>(p.partials) + quad;
    wait_for_previous_kernel();
    let_next_kernel_start();

    float4 sum = {};
    for (u32 first = Threads::first_row(); first < rows; first += BATCH * Threads::depth()) {
        float4 loaded[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const u32 row = first + i * Threads::depth();
            loaded[i] = row < rows ? column[u64(row) * quads] : float4{};
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            sum = sum + loaded[i];
    }
    Threads::sum({sum.x, sum.y, sum.z, sum.w}, [&](u32 lane, u32 i, float total) {
        const u32 place = blockIdx.x * BACKWARD_FINISH_COLS + lane * QUAD + i;
        const bool second = place >= padded;
        ColumnSums::store(p, second, place - second * padded, total);
    });
}

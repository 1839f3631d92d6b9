#include "gemm_race.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

/* cuBLASLt's choices come first. After a short heat, the final has its first choice and its two
 * fastest others. */
enum { CONTENDERS = PEER_CHOICES + PLANS, OTHER_FINALISTS = 2, HEAT_ROUNDS = 2, FINAL_ROUNDS = 11 };
static const double GRAPH_US = 1000; /* long enough that starting a graph costs under 1% */

typedef struct contest {
    const arena *arena;
    operand_sets sets;
    lt_peer *peer;
    ks_plan *const *plans;
    size_t launches; /* in each graph */
} contest;

/* From the top clock and the memory's nominal rate, neither of which a real kernel sustains. */
static double roofline_us(const ks_device_info *gpu, const operand_sets *sets)
{
    const ks_gemm_args *args = &sets->first;
    double per_sm_cycle = args->dtype != KS_F32 ? 4096 : args->tf32 ? 2048 : 256; /* on Hopper */
    double operations = 2.0 * (double)(args->m * args->n * args->batch) * (double)args->k;
    return fmax(operations / (per_sm_cycle * gpu->sm_count * gpu->clock_mhz),
                (double)sets->set_bytes / gpu->memory_bytes_per_second * 1e6);
}

static bool takes_part(const contest *c, int contender)
{
    return contender < PEER_CHOICES ? contender < peer_choice_count(c->peer)
                                    : c->plans[contender - PEER_CHOICES] != NULL;
}

static void launch(const contest *c, int contender, const ks_gemm_args *args)
{
    if (contender < PEER_CHOICES)
        peer_gemm(c->peer, contender, args, c->arena->stream);
    else
        KS(ks_plan_gemm(c->plans[contender - PEER_CHOICES], args, c->arena->stream));
}

static void check_agreement(const contest *c)
{
    ks_gemm_args ours = sets_at(&c->sets, 0), theirs = ours;
    theirs.d = sets_at(&c->sets, 1).d;
    launch(c, 0, &theirs);
    for (int contender = PEER_CHOICES; contender < CONTENDERS; contender++) {
        if (!takes_part(c, contender))
            continue;
        sets_poison_output(c->arena, &c->sets);
        launch(c, contender, &ours);
        MUST(!(sets_output_error(c->arena, &c->sets) < 5e-3), "our output is not cuBLASLt's");
    }
}

static cudaGraphExec_t capture(const contest *c, int contender, spacing spaced)
{
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CUDA(cudaStreamBeginCapture(c->arena->stream, cudaStreamCaptureModeRelaxed));
    for (size_t i = 0; i < c->launches; i++) {
        ks_gemm_args args = sets_at(&c->sets, i);
        launch(c, contender, &args);
        if (spaced == APART)
            arena_separate(c->arena);
    }
    CUDA(cudaStreamEndCapture(c->arena->stream, &graph));
    CUDA(cudaGraphInstantiate(&executable, graph, 0));
    CUDA(cudaGraphDestroy(graph));
    return executable;
}

/* A contender inherits its clock from the one before it, so each round has its own order. A first
 * round warms them up. The time of a NULL graph is infinite. */
static void race(const contest *c, const cudaGraphExec_t graphs[CONTENDERS], int rounds,
                 double quantile, double us[CONTENDERS])
{
    enum { MOST_TURNS = (FINAL_ROUNDS + 1) * CONTENDERS };
    int turns[MOST_TURNS], turn_count = 0;
    uint64_t seed = 1;
    for (int round = 0; round <= rounds; round++) {
        int start = turn_count;
        for (int i = 0; i < CONTENDERS; i++) {
            if (!graphs[i])
                continue;
            turns[turn_count++] = i;
            int other = start + (int)(ksi_random(&seed) % (uint64_t)(turn_count - start));
            turns[turn_count - 1] = turns[other];
            turns[other] = i;
        }
    }

    cudaEvent_t events[MOST_TURNS + 1];
    for (int turn = 0; turn <= turn_count; turn++)
        CUDA(cudaEventCreate(&events[turn]));
    for (int turn = 0; turn <= turn_count; turn++) {
        CUDA(cudaEventRecord(events[turn], c->arena->stream));
        if (turn < turn_count)
            CUDA(cudaGraphLaunch(graphs[turns[turn]], c->arena->stream));
    }
    CUDA(cudaStreamSynchronize(c->arena->stream));

    double samples[CONTENDERS][FINAL_ROUNDS + 1];
    int taken[CONTENDERS] = {0};
    for (int turn = 0; turn < turn_count; turn++) {
        float ms;
        CUDA(cudaEventElapsedTime(&ms, events[turn], events[turn + 1]));
        samples[turns[turn]][taken[turns[turn]]++] = 1e3 * ms / (double)c->launches;
    }
    for (int turn = 0; turn <= turn_count; turn++)
        CUDA(cudaEventDestroy(events[turn]));
    for (int i = 0; i < CONTENDERS; i++)
        us[i] = graphs[i] ? ksi_quantile(samples[i] + 1, (size_t)rounds, quantile) : INFINITY;
}

static timing time_spaced(const contest *c, spacing spaced)
{
    cudaGraphExec_t graphs[CONTENDERS] = {0}, heat[CONTENDERS] = {0}, final[CONTENDERS] = {0};
    for (int i = 0; i < CONTENDERS; i++) {
        if (takes_part(c, i))
            graphs[i] = capture(c, i, spaced);
        (i > 0 && i < PEER_CHOICES ? heat : final)[i] = graphs[i];
    }

    double us[CONTENDERS];
    race(c, heat, HEAT_ROUNDS, 0, us);
    for (int place = 0; place < OTHER_FINALISTS; place++) {
        int fastest = 0;
        for (int i = 1; i < PEER_CHOICES; i++)
            if (!final[i] && us[i] < us[fastest])
                fastest = i;
        final[fastest] = graphs[fastest];
    }
    race(c, final, FINAL_ROUNDS, 0.5, us);

    timing result = {.first_us = us[0], .best_us = us[0]};
    memcpy(result.us, us + PEER_CHOICES, sizeof result.us);
    for (int i = 0; i < CONTENDERS; i++) {
        if (i < PEER_CHOICES)
            result.best_us = fmin(result.best_us, us[i]);
        if (graphs[i])
            CUDA(cudaGraphExecDestroy(graphs[i]));
    }
    return result;
}

outcome race_problem(arena *memory, const ks_problem *problem, ks_plan *const plans[PLANS])
{
    contest c = {memory, sets_create(memory, problem), .plans = plans};
    c.peer = peer_create(&c.sets.first);
    check_agreement(&c);

    outcome result = {.roofline_us = roofline_us(memory->gpu, &c.sets)};
    int64_t wanted = (int64_t)ceil(GRAPH_US / (result.roofline_us + 3));
    c.launches = (size_t)ksi_round_up(wanted, (int64_t)c.sets.count);
    for (spacing spaced = APART; spaced < SPACINGS; spaced++)
        result.times[spaced] = time_spaced(&c, spaced);
    peer_destroy(c.peer);
    return result;
}

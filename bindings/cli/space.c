#include <inttypes.h>
#include <stdlib.h>

#include "inputs.h"
#include "output.h"

static struct {
    list results;
    const char *gpu, *why;
    bool count, cublaslt, json;
} given;

static const option options[] = {
    GPU_OPTION(&given.gpu),
    {"count", NULL, "print only how many there are", .flag = &given.count},
    {"why", "CONFIG", "say whether this one is legal, and why not", .text = &given.why},
    {"results", "FILE", "where to look for FAMILY; default: $KS_RESULTS", .texts = &given.results},
    CUBLASLT_OPTION(&given.cublaslt),
    JSON_OPTION(&given.json),
    {0},
};

/* A space may hold millions, so each is printed as it comes. */
static void list_space(const ks_space *space)
{
    size_t count = ks_space_count(space);
    if (given.json)
        printf("{\"count\": %zu, \"configs\": [\n", count);
    else
        printf("%-16s  config\n", "id");
    for (size_t i = 0; i < count; i++) {
        ks_config *config;
        must(ks_space_config(space, i, &config));
        if (given.json) {
            putchar(i > 0 ? ',' : ' ');
            print_json(config_json(config));
        } else {
            printf("%016" PRIx64 "  ", ks_config_id(config));
            print_config(stdout, config);
            putchar('\n');
        }
        ks_config_release(config);
    }
    if (given.json)
        puts("]}");
}

static int show_space(const ks_device *device, const ks_problem *problem)
{
    ks_space *space;
    must(ks_space_create(device, problem, &space));
    ks_config *none = NULL;
    if (ks_space_count(space) == 0 && ks_config_default(device, problem, &none) != KS_OK)
        note("%s", ks_last_error());
    ks_config_release(none);
    if (given.count)
        printf("%zu\n", ks_space_count(space));
    else
        list_space(space);
    ks_space_release(space);
    return EXIT_SUCCESS;
}

static int explain(const ks_device *device, const ks_problem *problem)
{
    ks_config *config = open_config(device, problem, given.why);
    ks_status status = ks_config_check(config, device, problem);
    if (status != KS_ERROR_ILLEGAL)
        must(status);
    bool legal = status == KS_OK;
    json_t *reason = pack("s?", legal ? NULL : ks_last_error());
    if (given.json) {
        print_json(
            pack("{so sb sO}", "config", config_json(config), "legal", legal, "reason", reason));
    } else {
        print_config(stdout, config);
        printf("\n%s%s\n", legal ? "legal" : "illegal: ", legal ? "" : json_string_value(reason));
    }
    json_decref(reason);
    ks_config_release(config);
    return legal ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run(list operands)
{
    ks_results *results = read_results(given.results, true);
    ks_family *family = open_family(operands.items[0], results);
    ks_problem *problem = open_problem(family, operands.count > 1 ? operands.items[1] : NULL);
    ks_device *device =
        allow_cublaslt(open_device(given.gpu, is_builtin(operands.items[0])), given.cublaslt);
    int status = given.why ? explain(device, problem) : show_space(device, problem);
    ks_device_release(device);
    ks_problem_release(problem);
    ks_family_release(family);
    ks_results_release(results);
    return status;
}

const command space_command = {
    .name = "space",
    .synopsis = "FAMILY [PROBLEM] [--gpu NAME] [--count]",
    .summary = "list or count the legal configurations",
    .details = "Lists the configurations that are legal for a problem on a GPU, in a fixed order.\n"
               "A CONFIG is like tile_m=128,tile_n=256; what it leaves out has its default.\n"
               "With --why, the exit status is 1 if that configuration is illegal.\n"
               "With no GPU and no --gpu, the limits are those of an H100.",
    .options = options,
    .least_operands = 1,
    .most_operands = 2,
    .run = run,
};

/* The subcommands of `kselect results`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "format_options.h"
#include "output_file.h"

static struct {
    const char *family, *gpu, *problem;
    const char *into, *log, *output, *objective;
    bool maximize;
    list results;
    double noise;
    format_options format;
} given = {.noise = 0.03};

/* clang-format off */
#define FILTER_OPTIONS                                                                             \
    {"family", "NAME", "only the records of this family", .text = &given.family},                  \
    {"gpu", "NAME", "only those of this GPU", .text = &given.gpu},                                 \
    {"problem", "PROBLEM", "only those of this problem", .text = &given.problem}
#define INTO_OPTION {"into", "RESULTS", "the file to add to or create", .text = &given.into}
#define RESULTS_OPTION {"results", "FILE", "the same as FILE", .texts = &given.results}
/* clang-format on */

static ks_export_options filtered(ks_format format)
{
    return (ks_export_options){KS_EXPORT_OPTIONS_INIT, .family = given.family, .gpu = given.gpu,
                               .problem = given.problem, .format = format};
}

/* With no files, it takes $KS_RESULTS and the shipped results. */
static char *export_files(list files, ks_format format)
{
    ks_export_options options = filtered(format);
    ks_results *results = read_results(files, files.count > 0);
    char *text;
    must(ks_results_export(results, &options, &text));
    ks_results_release(results);
    return text;
}

static int print_records(list files)
{
    ks_format format = chosen_format(given.format);
    if ((files.count > 0) + (given.results.count > 0) + (given.log != NULL) > 1)
        misuse("name the files in one way only");
    if (files.count == 0)
        files = given.log ? (list){&given.log, 1} : given.results;
    char *text;
    if (given.log) {
        ks_export_options options = filtered(format);
        must(ks_trial_log_export(given.log, &options, &text));
    } else {
        text = export_files(files, format);
    }
    const char *usual = getenv("KS_RESULTS");
    write_output(given.output, files.count == 0 && usual ? (list){&usual, 1} : files, text);
    ks_text_release(text);
    return EXIT_SUCCESS;
}

const command show_command = {
    .name = "results show",
    .synopsis = "[FILE...] [--family NAME] [--gpu NAME] [--problem PROBLEM] [--json]",
    .summary = "list stored records",
    .details = "Lists the records of results files. With none named, it lists $KS_RESULTS and\n"
               "the results built into the library.",
    .options =
        (const option[]){RESULTS_OPTION, FILTER_OPTIONS, JSON_OPTION(&given.format.json), {0}},
    .most_operands = SIZE_MAX,
    .run = print_records,
};

static int export(list files)
{
    if (!given.format.name && !given.format.json)
        misuse("name the format with --format");
    return print_records(files);
}

static const option export_options[] = {
    {"format", "NAME", "table, json, csv, markdown, header, t4, t4-metadata, kernel-tuner",
     .text = &given.format.name},
    {"log", "FILE", "export every trial of this log instead", .text = &given.log},
    OUTPUT_OPTION(&given.output),
    RESULTS_OPTION,
    FILTER_OPTIONS,
    JSON_OPTION(&given.format.json),
    {0},
};

const command export_command = {
    .name = "results export",
    .synopsis = "[FILE...] --format NAME [--log FILE] [--output FILE]",
    .summary = "write records or trials in another format",
    .details = "Writes the records that `results show` would list, or the trials of a log. The\n"
               "format `header` is C source with the best configuration per GPU, type and size;\n"
               "`kernel-tuner` is a cache file for Kernel Tuner's simulation mode.",
    .options = export_options,
    .most_operands = SIZE_MAX,
    .run = export,
};

/* Saves once, at the end, so that one bad file leaves the target as it was. */
static int add_files(list files, ks_status (*add)(ks_results *, const char *path))
{
    if (!given.into)
        misuse("name the results file with --into");
    ks_results_options options = {KS_RESULTS_OPTIONS_INIT, .path = given.into,
                                  .without_shipped = true};
    ks_results *results;
    must(ks_results_open(&options, &results));
    for (size_t i = 0; i < files.count; i++)
        must(add(results, files.items[i]));
    must(ks_results_save(results));
    ks_results_release(results);
    return EXIT_SUCCESS;
}

static ks_status import_file(ks_results *results, const char *path)
{
    ks_import_options options = {
        KS_IMPORT_OPTIONS_INIT,   .family = given.family,       .gpu = given.gpu,
        .problem = given.problem, .objective = given.objective, .maximize = given.maximize};
    ks_status status = ks_results_import(results, path, &options);
    if (status == KS_ERROR_ARGUMENT)
        fail("%s (see --family, --gpu, --problem and --objective)", ks_last_error());
    return status;
}

static int import(list files)
{
    if (given.maximize && !given.objective)
        misuse("--maximize needs --objective");
    return add_files(files, import_file);
}

static const option import_options[] = {
    INTO_OPTION,
    {"family", "NAME", "the kernel's name, in place of what the file says", .text = &given.family},
    {"gpu", "NAME", "the GPU that it was measured on, likewise", .text = &given.gpu},
    {"problem", "PROBLEM", "the problem, likewise", .text = &given.problem},
    {"objective", "METRIC", "what to minimize, likewise; may be time", .text = &given.objective},
    {"maximize", NULL, "maximize it instead", .flag = &given.maximize},
    {0},
};

const command import_command = {
    .name = "results import",
    .synopsis = "FILE... --into RESULTS [--family NAME] [--gpu NAME]\n"
                "    [--problem PROBLEM] [--objective METRIC] [--maximize]",
    .summary = "add the winners of trial logs and of other tools' files",
    .details = "Adds the best configurations of trial logs, Kernel Tuner's cache and\n"
               "store_results files, T4 and KTT results, and Kernel Launcher wisdom.",
    .options = import_options,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = import,
};

static ks_status merge_file(ks_results *results, const char *path)
{
    if (!given.family && !given.gpu && !given.problem)
        return ks_results_merge(results, path);

    /* The records that match are a results file of their own, which need never reach a disk. */
    char *matching = export_files((list){&path, 1}, KS_FORMAT_JSON), in_memory[32];
    if (!strstr(matching, "\"family\""))
        note("no record of %s matches", path);
    int descriptor = memfd_create("results", MFD_CLOEXEC);
    snprintf(in_memory, sizeof in_memory, "/proc/self/fd/%d", descriptor);
    must(ks_write_file(in_memory, matching, strlen(matching)));
    ks_text_release(matching);
    ks_status status = ks_results_merge(results, in_memory);
    close(descriptor);
    return status;
}

static int merge(list files)
{
    return add_files(files, merge_file);
}

const command merge_command = {
    .name = "results merge",
    .synopsis = "FILE... --into RESULTS [--family NAME] [--gpu NAME]\n    [--problem PROBLEM]",
    .summary = "combine results files",
    .details = "Adds the records of other results files. The newest measurement of each wins, so\n"
               "any order gives the same file.",
    .options = (const option[]){INTO_OPTION, FILTER_OPTIONS, {0}},
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = merge,
};

static int diff(list files)
{
    ks_diff_options options = {KS_DIFF_OPTIONS_INIT, .noise = given.noise,
                               .format = chosen_table_format(given.format)};
    ks_results *before = read_results((list){&files.items[0], 1}, true);
    ks_results *after = read_results((list){&files.items[1], 1}, true);
    char *text;
    size_t regressions;
    must_accept(ks_results_diff(before, after, &options, &text, &regressions));
    fputs(text, stdout);
    ks_text_release(text);
    ks_results_release(before);
    ks_results_release(after);
    if (regressions > 0)
        note("records that got slower or were lost: %zu", regressions);
    return regressions > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const option diff_options[] = {
    {"noise", "FRACTION", "ignore changes of time up to this; default: 0.03", .real = &given.noise},
    FORMAT_OPTIONS(given.format),
    {0},
};

const command diff_command = {
    .name = "results diff",
    .synopsis = "BEFORE AFTER [--noise FRACTION] [--json]",
    .summary = "list what changed between two results files",
    .details = "Lists the changes, worst first. The exit status is 1 if a record got slower by\n"
               "more than the noise, or was lost.",
    .options = diff_options,
    .least_operands = 2,
    .most_operands = 2,
    .run = diff,
};

/* Reads the JSON that the Kernel Tuning Toolkit (KTT) writes by default. */
#include <math.h>

#include "base/text.h"
#include "interchange/foreign_reader.h"

static double number_at(const json_t *object, const char *key)
{
    return ksi_foreign_number(json_object_get(object, key));
}

/* A script that has passed the file through floats may have made 16.0 of an integer. */
static json_t *value_of(json_t *pair)
{
    const char *type = ksi_json_string_at(pair, "ValueType");
    json_t *value = json_object_get(pair, "Value");
    int64_t whole;
    if (type && strstr(type, "Int") && json_is_real(value) &&
        ksi_real_to_integer(json_real_value(value), &whole))
        json_object_set_new(pair, "Value", json_integer(whole));
    return json_object_get(pair, "Value");
}

/* KTT lists a configuration as pairs of name and value. This replaces the list with an object. */
static ks_status read_configuration(ksi_foreign_reader *file, json_t *result)
{
    const json_t *pairs = json_object_get(result, "Configuration");
    if (json_array_size(pairs) == 0)
        return ksi_fail(KS_ERROR_FORMAT, "it has no Configuration");
    json_t *config = json_object();
    ks_status status = KS_OK;
    for (size_t i = 0; i < json_array_size(pairs) && status == KS_OK; i++) {
        const char *name = ksi_json_string_at(json_array_get(pairs, i), "Name");
        json_t *value = value_of(json_array_get(pairs, i));
        if (!name || !value)
            status = ksi_fail(KS_ERROR_FORMAT, "parameter %zu lacks its Name or Value", i + 1);
        else if (json_object_set(config, name, value) != 0)
            status = ksi_out_of_memory();
        else
            status = ksi_foreign_note_value(file, name, value, config);
    }
    if (json_object_set_new(result, "Configuration", config) != 0)
        return ksi_out_of_memory();
    return status;
}

/* Times of different kernels must not compete. */
static ks_status check_kernel(const json_t *result, const json_t *first)
{
    const char *name = ksi_json_string_at(result, "KernelName");
    const char *first_name = ksi_json_string_at(first, "KernelName");
    if (name && first_name && strcmp(name, first_name) != 0)
        return ksi_fail(KS_ERROR_FORMAT,
                        "it is of the kernel %s, and the first of %s: save each kernel's results "
                        "in a file of its own",
                        name, first_name);
    return KS_OK;
}

/* The longest of a result's launches, or NULL if it has none. */
static const json_t *main_launch(const json_t *launches)
{
    const json_t *longest = json_array_get(launches, 0);
    for (size_t i = 1; i < json_array_size(launches); i++) {
        const json_t *launch = json_array_get(launches, i);
        if (number_at(launch, "Duration") > number_at(longest, "Duration"))
            longest = launch;
    }
    return longest;
}

/* NaN if a launch lacks it. */
static double sum_over(const json_t *launches, const char *key)
{
    double sum = json_array_size(launches) ? 0 : NAN;
    for (size_t i = 0; i < json_array_size(launches); i++)
        sum += number_at(json_array_get(launches, i), key);
    return sum;
}

/* The global size counts blocks as in CUDA, or threads as in OpenCL. */
static ks_status read_geometry(const json_t *launch, bool counts_threads, ks_trial *trial)
{
    static const char *const axes[] = {"X", "Y", "Z"};
    double threads = 1, blocks = 1;
    for (size_t i = 0; i < KSI_COUNT(axes); i++) {
        double local = number_at(json_object_get(launch, "LocalSize"), axes[i]);
        double global = number_at(json_object_get(launch, "GlobalSize"), axes[i]);
        threads *= local;
        blocks *= counts_threads ? ceil(global / local) : global;
    }
    KSI_TRY(ksi_foreign_set_signal(trial, "threads", threads));
    return ksi_foreign_set_signal(trial, "blocks", blocks);
}

static ks_status read_compile_facts(const json_t *launch, ks_trial *trial)
{
    /* KTT uses OpenCL's words: its local memory is CUDA's shared, and its private CUDA's local. */
    static const char *const names[][2] = {{"RegistersCount", "registers"},
                                           {"LocalMemorySize", "shared_bytes"},
                                           {"PrivateMemorySize", "spill_bytes"}};
    const json_t *facts = json_object_get(launch, "CompilationData");
    for (size_t i = 0; i < KSI_COUNT(names); i++)
        KSI_TRY(ksi_foreign_set_signal(trial, names[i][1], number_at(facts, names[i][0])));
    return KS_OK;
}

static ks_status read_counters(const json_t *launch, ks_trial *trial)
{
    const json_t *counters = json_object_get(json_object_get(launch, "ProfilingData"), "Counters");
    for (size_t i = 0; i < json_array_size(counters); i++) {
        const json_t *counter = json_array_get(counters, i);
        const char *name = ksi_json_string_at(counter, "Name");
        if (name && *name)
            KSI_TRY(ksi_foreign_set_signal(trial, name, number_at(counter, "Value")));
    }
    return KS_OK;
}

static ks_status read_result(const ksi_foreign_reader *file, const json_t *result,
                             bool counts_threads)
{
    ks_trial *trial;
    KSI_TRY(ksi_foreign_begin_trial(file, json_object_get(result, "Configuration"), &trial));
    const json_t *launches = json_object_get(result, "ComputationResults");
    const json_t *launch = main_launch(launches);
    KSI_TRY(read_geometry(launch, counts_threads, trial));
    KSI_TRY(read_compile_facts(launch, trial));
    double compiling =
        fmax(number_at(result, "CompilationOverhead"), sum_over(launches, "CompilationOverhead"));
    KSI_TRY(ksi_foreign_set_signal(trial, "compile_seconds", compiling * file->us_per_unit / 1e6));

    const char *status = ksi_json_string_at(result, "Status");
    if (!status)
        return ksi_fail(KS_ERROR_FORMAT, "it has no Status");
    if (!ksi_same_word(status, "Ok"))
        return ksi_foreign_fail_as_named(trial, status);
    KSI_TRY(read_counters(launch, trial));

    double total = number_at(result, "TotalDuration");
    json_t *time = ksi_json_number(isnan(total) ? sum_over(launches, "Duration") : total);
    ks_status timed = time ? ksi_foreign_set_time(file, trial, time, NULL) : ksi_out_of_memory();
    json_decref(time);
    return timed;
}

ks_status ksi_read_ktt(ksi_foreign_reader *file, json_t *root)
{
    file->recording->method.name = "ktt";
    file->us_per_unit = 0;
    KSI_TRY(ksi_foreign_time_unit(ksi_foreign_fact(root, "timeunit"), &file->us_per_unit));
    if (file->us_per_unit == 0)
        return ksi_fail(KS_ERROR_FORMAT, "its Metadata has no TimeUnit");

    size_t index;
    json_t *results = json_object_get(root, "Results"), *result;
    json_t *first = json_array_get(results, 0);
    json_array_foreach (results, index, result) {
        ks_status status = check_kernel(result, first);
        if (status == KS_OK)
            status = read_configuration(file, result);
        if (status != KS_OK)
            return ksi_fail_in(status, "result %zu", index + 1);
    }
    json_t *name = json_object_get(first, "KernelName");
    if (name && json_object_set(root, "KernelName", name) != 0)
        return ksi_out_of_memory();
    KSI_TRY(ksi_foreign_create_family(file, root));

    const char *sizes = json_string_value(ksi_foreign_fact(root, "globalsizetype"));
    json_array_foreach (results, index, result) {
        ks_status status = read_result(file, result, sizes && ksi_same_word(sizes, "OpenCL"));
        if (status != KS_OK)
            return ksi_fail_in(status, "result %zu", index + 1);
    }
    return KS_OK;
}

#include "inputs.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

ks_results *read_results(list files, bool without_shipped)
{
    const char *usual = getenv("KS_RESULTS");
    ks_results_options options = {
        KS_RESULTS_OPTIONS_INIT,
        .path = files.count == 0 && usual && *usual ? usual : NULL,
        .read_only = files.items,
        .read_only_count = files.count,
        .without_shipped = without_shipped,
    };
    ks_results *results;
    must(ks_results_open(&options, &results));
    return results;
}

bool is_builtin(const char *name)
{
    ks_family *family;
    bool found = ks_family_builtin(name, &family) == KS_OK;
    ks_family_release(family);
    return found;
}

ks_family *open_family(const char *name, const ks_results *results)
{
    ks_family *family;
    if (ks_family_builtin(name, &family) == KS_OK)
        return family;

    struct stat file;
    if (stat(name, &file) == 0 && !S_ISDIR(file.st_mode)) {
        ks_description *description;
        must(ks_description_load(name, &description));
        must(ks_family_create(description, &family));
        ks_description_release(description);
        return family;
    }

    ks_status status = results ? ks_results_family(results, name, &family) : KS_ERROR_NOT_FOUND;
    if (status == KS_ERROR_NOT_FOUND)
        fail("\"%s\" is neither a built-in family (see kselect --help) nor a file that exists%s%s",
             name, results ? ", and " : "", results ? ks_last_error() : "");
    must(status);
    return family;
}

ks_device *allow_cublaslt(ks_device *device, bool wanted)
{
    if (!wanted)
        return device;
    ks_device *allowing;
    must(ks_device_allow_cublaslt(device, &allowing));
    ks_device_release(device);
    return allowing;
}

ks_device *open_device(const char *name, bool it_matters)
{
    ks_device *device;
    if (name) {
        must_accept(ks_device_from_name(name, &device));
        return device;
    }
    ks_status status = ks_device_open(KS_CURRENT_DEVICE, &device);
    if (status == KS_ERROR_UNAVAILABLE) {
        if (verbose)
            note("%s", ks_last_error());
        if (verbose || it_matters)
            note("there is no usable GPU here, so an H100 is assumed; name another with --gpu");
        status = ks_device_from_name("H100", &device);
    }
    must(status);
    return device;
}

ks_problem *open_problem(const ks_family *family, const char *text)
{
    ks_problem *problem;
    if (text) {
        must_accept(ks_problem_parse(family, text, &problem));
        return problem;
    }
    /* Tries no size, then 4096, 4096x4096 and so on, until the family has all that it needs. */
    static const char most[] = "4096x4096x4096x4096x4096x4096";
    char assumed[sizeof most] = "";
    for (int length = 4; ks_problem_parse(family, assumed, &problem) != KS_OK; length += 5) {
        if (length >= (int)sizeof most)
            misuse("name a problem");
        snprintf(assumed, sizeof assumed, "%.*s", length, most);
    }
    if (*assumed)
        note("no problem was given, so %s is assumed", assumed);
    return problem;
}

ks_config *open_config(const ks_device *device, const ks_problem *problem, const char *text)
{
    ks_config *base, *config;
    must(ks_config_default(device, problem, &base));
    must_accept(ks_config_parse(ks_problem_family(problem), text ? text : "", base, &config));
    ks_config_release(base);
    return config;
}

ks_device *open_gpu(int64_t ordinal, const char *needed_by)
{
    if (ordinal > INT32_MAX)
        misuse("--device is too large");
    ks_device *device;
    if (ks_device_open((int32_t)ordinal, &device) != KS_OK)
        fail("%s needs a GPU: %s", needed_by, ks_last_error());
    return device;
}

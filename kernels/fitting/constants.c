/* A model's file of constants, with a line such as ".start_us = 1.32," for each, and the file of
 * its network. */
#include <limits.h>

#include "base/file.h"
#include "base/replace.h"
#include "fitting.h"

static void locate(const char *lib, const char *file, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/%s", lib, file);
}

static void write_and_free(const char *lib, const char *file, ksi_text *text)
{
    char path[PATH_MAX];
    locate(lib, file, path);
    must(text->failed ? ksi_out_of_memory()
                      : ksi_replace_file(path, text->data, text->length, 0666));
    free(text->data);
}

/* The compiled struct has no names. That its values are those of the file, line by line, shows
 * that the two are in the same order, and that this program was built from that file. */
void read_constants(const char *lib, const ksi_cost_model *model, constants *read)
{
    char path[PATH_MAX], *text, *rest;
    size_t size, fields = model->constants_size / sizeof(double);
    locate(lib, model->constants_file, path);
    must(ksi_read_file(path, &text, &size));
    *read = (constants){.values = model->constants};
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        line = ksi_trim(line);
        if (*line != '.')
            continue;
        const char *name = ksi_trim(strsep(&line, "=") + 1);
        double value = line ? strtod(line, NULL) : 0;
        if (!(value > 0))
            DIE("%s: %s must be a positive number", path, name);
        if (read->count == fields || read->count == MOST_CONSTANTS ||
            value != read->values[read->count])
            DIE("%s: %s is not where the model's struct has it, or the build is out of date", path,
                name);
        snprintf(read->names[read->count++], sizeof *read->names, "%s", name);
    }
    if (read->count != fields)
        DIE("%s has %zu constants, and the model %zu", path, read->count, fields);
    free(text);
}

void round_constants(constants *fitted)
{
    for (size_t i = 0; i < fitted->count; i++) {
        char digits[32];
        snprintf(digits, sizeof digits, "%.3g", fitted->values[i]);
        fitted->values[i] = strtod(digits, NULL);
    }
}

void write_constants(const char *lib, const dataset *data, const constants *fitted)
{
    ksi_text text = {0};
    ksi_text_printf(&text,
                    "/* Written by kernels/fitting/refit.sh, from %zu times in %zu sweeps on",
                    sample_count(data->sweeps, data->count), data->count);
    const char *source;
    json_t *unused;
    json_object_foreach (data->sources, source, unused) {
        ksi_text_printf(&text, "\n *   %s", source);
    }
    ksi_text_printf(&text, " */\n");
    for (size_t i = 0; i < fitted->count; i++)
        ksi_text_printf(&text, ".%s = %g,\n", fitted->names[i], fitted->values[i]);
    write_and_free(lib, data->model->constants_file, &text);
}

static void print_row(ksi_text *text, const char *field, const float *values, size_t count)
{
    ksi_text_printf(text, "%s = {", field);
    for (size_t i = 0; i < count; i++)
        ksi_text_printf(text, i > 0 ? ", %#.4gF" : "%#.4gF", values[i]);
    ksi_text_printf(text, "},\n");
}

static void print_matrix(ksi_text *text, const char *name, const float *values, size_t inputs,
                         size_t count)
{
    for (size_t row = 0; row <= inputs; row++) {
        ksi_text_printf(text, ".weights.%s[%zu]", name, row);
        print_row(text, "", values + row * count, count);
    }
}

void write_network(const char *lib, const ksi_correction *correction)
{
    const ksi_weights *weights = &correction->network->weights;
    ksi_text text = {0};
    ksi_text_printf(&text,
                    "/* Written by kernels/fitting/refit.sh, together with fitted.inc. */\n");
    print_row(&text, ".lowest", correction->network->lowest, KSI_FEATURES);
    print_row(&text, ".highest", correction->network->highest, KSI_FEATURES);
    print_matrix(&text, "first", (const float *)weights->first, KSI_FEATURES, KSI_FIRST_UNITS);
    print_matrix(&text, "second", (const float *)weights->second, KSI_FIRST_UNITS,
                 KSI_SECOND_UNITS);
    print_matrix(&text, "output", (const float *)weights->output, KSI_SECOND_UNITS, 1);
    write_and_free(lib, correction->file, &text);
}

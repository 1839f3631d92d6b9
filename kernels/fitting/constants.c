/* A model's file of constants: a comment, and a line such as ".start_us = 1.32," for each. */
#include <limits.h>

#include "base/file.h"
#include "base/replace.h"
#include "fitting.h"

static void locate(const char *lib, const ksi_cost_model *model, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/%s", lib, model->constants_file);
}

/* The compiled struct has no names. That its values are those of the file, line by line, shows
 * that the two are in the same order, and that this program was built from that file. */
void read_constants(const char *lib, const ksi_cost_model *model, constants *read)
{
    char path[PATH_MAX], *text, *rest;
    size_t size, fields = model->constants_size / sizeof(double);
    locate(lib, model, path);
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

    char path[PATH_MAX];
    locate(lib, data->model, path);
    must(text.failed ? ksi_out_of_memory() : ksi_replace_file(path, text.data, text.length, 0666));
    free(text.data);
}

#include "output.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_COLUMNS = 16, COLUMN_GAP = 2 };

static char *cells;
static size_t cells_size;

FILE *begin_table(void)
{
    return allocated(open_memstream(&cells, &cells_size));
}

/* One pass over the table, which either finds the columns' widths or prints with them. */
static void lay_out(int widths[MOST_COLUMNS], bool printing)
{
    int column = 0, width = 0;
    for (const unsigned char *byte = (unsigned char *)cells; *byte; byte++) {
        if (*byte == '\t' && column < MOST_COLUMNS) {
            widths[column] = width > widths[column] ? width : widths[column];
            if (printing)
                printf("%*s", widths[column] - width + COLUMN_GAP, "");
            column++;
            width = 0;
            continue;
        }
        if (printing) /* names come from files, and must not steer the terminal */
            putchar(iscntrl(*byte) && *byte != '\n' ? '?' : *byte);
        width += (*byte & 0xC0) != 0x80; /* UTF-8's continuation bytes take no room */
        if (*byte == '\n')
            column = width = 0;
    }
}

void end_table(FILE *table)
{
    if (fclose(table) != 0)
        fail("out of memory");
    int widths[MOST_COLUMNS] = {0};
    lay_out(widths, false);
    lay_out(widths, true);
    free(cells);
}

void print_problem(FILE *out, const ks_problem *problem)
{
    char *text;
    must(ks_problem_text(problem, &text));
    fputs(*text ? text : "-", out);
    ks_text_release(text);
}

void print_config(FILE *out, const ks_config *config)
{
    char *text;
    must(ks_config_text(config, &text));
    fputs(text, out);
    ks_text_release(text);
}

void print_time(FILE *table, const ks_trial *trial)
{
    if (!isnan(ks_trial_time_us(trial)))
        fprintf(table, "time\t%.2f us, spread %.1f%%\n", ks_trial_time_us(trial),
                100 * ks_trial_spread(trial));
}

void print_findings(FILE *table, const ks_trial *trial)
{
    for (size_t i = 0; i < ks_trial_signal_count(trial); i++) {
        const char *name = ks_trial_signal_name(trial, i);
        fprintf(table, "%s\t%.6g\n", name, ks_trial_signal(trial, name));
    }
    if (*ks_trial_evidence(trial))
        fprintf(table, "bottleneck\t%s: %s\n", ks_bottleneck_name(ks_trial_bottleneck(trial)),
                ks_trial_evidence(trial));
}

json_t *pack(const char *format, ...)
{
    json_error_t error;
    va_list arguments;
    va_start(arguments, format);
    json_t *json = json_vpack_ex(&error, 0, format, arguments);
    va_end(arguments);
    if (!json)
        fail("cannot write JSON: %s", error.text);
    return json;
}

void push(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) != 0)
        fail("out of memory");
}

static void put(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) != 0)
        fail("cannot write %s as JSON", key);
}

json_t *number_json(double number)
{
    return isfinite(number) ? pack("f", number) : json_null();
}

json_t *problem_json(const ks_problem *problem)
{
    char *text = NULL;
    if (problem)
        must(ks_problem_text(problem, &text));
    json_t *json = pack("s?", text);
    ks_text_release(text);
    return json;
}

static json_t *value_json(const ks_value *value)
{
    switch (value->type) {
    case KS_VALUE_INTEGER:
        return json_integer(value->integer);
    case KS_VALUE_REAL:
        return json_real(value->real);
    case KS_VALUE_BOOLEAN:
        return json_boolean(value->integer);
    default:
        return json_string(value->string);
    }
}

json_t *config_json(const ks_config *config)
{
    if (!config)
        return json_null();
    const ks_family *family = ks_config_family(config);
    json_t *json = pack("{}");
    for (size_t i = 0; i < ks_family_parameter_count(family); i++) {
        const char *name = ks_family_parameter(family, i)->name;
        put(json, name, value_json(ks_config_value(config, name)));
    }
    return json;
}

json_t *trial_json(const ks_trial *trial)
{
    if (!trial)
        return json_null();
    json_t *signals = pack("{}");
    for (size_t i = 0; i < ks_trial_signal_count(trial); i++) {
        const char *name = ks_trial_signal_name(trial, i);
        put(signals, name, number_json(ks_trial_signal(trial, name)));
    }
    json_t *json = pack("{so so ss so so so}", "problem", problem_json(ks_trial_problem(trial)),
                        "config", config_json(ks_trial_config(trial)), "outcome",
                        ks_outcome_name(ks_trial_outcome(trial)), "time_us",
                        number_json(ks_trial_time_us(trial)), "spread",
                        number_json(ks_trial_spread(trial)), "signals", signals);
    if (ks_trial_reference(trial))
        put(json, "reference", json_string(ks_reference_name(ks_trial_reference(trial))));
    if (*ks_trial_evidence(trial)) {
        put(json, "bottleneck", json_string(ks_bottleneck_name(ks_trial_bottleneck(trial))));
        put(json, "evidence", json_string(ks_trial_evidence(trial)));
    }
    if (*ks_trial_advice(trial))
        put(json, "advice", json_string(ks_trial_advice(trial)));
    return json;
}

void print_json(json_t *json)
{
    json_dumpf(json, stdout, JSON_ENCODE_ANY); /* main() checks the stream */
    putchar('\n');
    json_decref(json);
}

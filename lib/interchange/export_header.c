/* The best configurations as a C header: kernels/tuned_header.h.in, with its tables filled in.
 * Whatever users named appears only in string literals, so no name can clash with C or turn into
 * code. */
#include <stdlib.h>

#include "base/embedded.h"
#include "interchange/foreign_writer.h"
#include "model/config.h"
#include "model/dtype.h"
#include "model/problem.h"
#include "results/stored_problem.h"

/* Without its quotes. Octal escapes have a fixed length, and "?" could begin a trigraph. */
static void print_escaped(ksi_text *text, const char *string)
{
    for (const unsigned char *byte = (const unsigned char *)string; *byte; byte++) {
        bool plain = *byte >= ' ' && *byte <= '~' && !strchr("\"\\?", *byte);
        ksi_text_printf(text, plain ? "%c" : "\\%03o", *byte);
    }
}

static void print_literal(ksi_text *text, const char *string)
{
    ksi_text_printf(text, "\"");
    print_escaped(text, string);
    ksi_text_printf(text, "\", ");
}

static void print_settings(ksi_text *text, const char *kind, size_t number, json_t *settings,
                           bool numbers_only)
{
    ksi_text_printf(text, "static const ks_tuned_setting ks_tuned_%s_%zu[] = {", kind, number);
    const char *name;
    json_t *json;
    json_object_foreach (settings, name, json) {
        ks_value value;
        if (!ksi_value_from_json(json, &value) || (numbers_only && json_is_string(json)))
            continue;
        ksi_text spelling = {0};
        ksi_value_print(&spelling, &value);
        text->failed |= spelling.failed;
        ksi_text_printf(text, "{");
        print_literal(text, name);
        print_literal(text, spelling.data && !spelling.failed ? spelling.data : "");
        ksi_text_real(text, json_is_string(json) ? 0 : ksi_value_number(&value));
        ksi_text_printf(text, "}, ");
        free(spelling.data);
    }
    ksi_text_printf(text, "{NULL, NULL, 0}};\n");
}

static void print_traits(ksi_text *text, json_t *problem)
{
    ksi_text_printf(text, "\"");
    const char *name, *separator = "";
    json_t *value;
    json_object_foreach (problem, name, value) {
        if (!json_is_string(value))
            continue;
        ksi_text_printf(text, "%s", separator);
        print_escaped(text, name);
        ksi_text_printf(text, "=");
        print_escaped(text, json_string_value(value));
        separator = ",";
    }
    ksi_text_printf(text, "\"");
}

/* With the parameters that a record of a built-in family leaves to their defaults. */
static json_t *winner_in_full(const ksi_stored_record *stored)
{
    const ksi_packed_object *winner = stored->leaders->config;
    ks_config config;
    return stored->builtin && ksi_config_from_packed(stored->builtin, winner, &config) == KS_OK
               ? ksi_config_to_json(&config)
               : ksi_unpack_object(winner);
}

/* The arrays that a row of the table points to. */
static void print_arrays(ksi_text *text, const ksi_stored_record *stored, size_t number)
{
    json_t *problem = ksi_stored_problem_in_full(stored->builtin, stored->problem);
    json_t *config = winner_in_full(stored);
    text->failed |= !problem || !config;
    print_settings(text, "sizes", number, problem, true);
    print_settings(text, "config", number, config, false);
    json_decref(problem);
    json_decref(config);
}

static void print_row(ksi_text *text, const ksi_stored_record *stored, size_t number)
{
    json_t *problem = ksi_stored_problem_as_usual(stored->builtin, stored->problem);
    text->failed |= !problem;
    ksi_text_printf(text, "    {");
    print_literal(text, stored->family);
    print_literal(text, stored->gpu);
    print_traits(text, problem);
    ksi_text_printf(text, ", ks_tuned_sizes_%zu, ks_tuned_config_%zu},\n", number, number);
    json_decref(problem);
}

static void print_records(ksi_text *text, const ksi_stored_set *set)
{
    for (size_t index = 0, number = 0; index < set->count; number++)
        print_arrays(text, ksi_stored_set_next_subject(set, &index), number);
    ksi_text_printf(text, "\nstatic const ks_tuned ks_tuned_table[] = {\n");
    for (size_t index = 0, number = 0; index < set->count; number++)
        print_row(text, ksi_stored_set_next_subject(set, &index), number);
    ksi_text_printf(text, "    {NULL, NULL, NULL, NULL, NULL},\n};\n");
}

static void begin_pairs(ksi_text *text, const char *name, const char *comment)
{
    ksi_text_printf(text, "\n/* %s */\nstatic const ks_tuned_pair ks_tuned_%s[] = {\n", comment,
                    name);
}

static void end_pairs(ksi_text *text)
{
    ksi_text_printf(text, "    {NULL, NULL},\n};\n");
}

static void print_defaults(ksi_text *text, const ksi_stored_set *set)
{
    begin_pairs(text, "defaults", "The traits that a problem has unless it names others.");
    const ks_family *family = NULL;
    for (size_t i = 0; i < set->count; i++) {
        if (!set->items[i]->builtin || set->items[i]->builtin == family)
            continue;
        family = set->items[i]->builtin;
        ksi_text_printf(text, "    {\"%s\", \"", family->name);
        for (size_t j = 0; j < family->trait_count; j++)
            ksi_text_printf(text, "%s%s=%s", j ? "," : "", family->traits[j].name,
                            family->traits[j].values[0]);
        ksi_text_printf(text, "\"},\n");
    }
    end_pairs(text);
}

static void print_other_spellings(ksi_text *text)
{
    begin_pairs(text, "types", "Other spellings of types.");
    for (size_t dtype = 0; dtype < KSI_DTYPE_COUNT; dtype++) {
        const char *const *spellings = ksi_dtypes[dtype].spellings;
        for (size_t i = 0; i < KSI_COUNT(ksi_dtypes->spellings) && spellings[i]; i++)
            ksi_text_printf(text, "    {\"%s\", \"%s\"},\n", spellings[i], ksi_dtype_names[dtype]);
    }
    end_pairs(text);

    begin_pairs(text, "gpus", "Short names of GPUs.");
    const char *name;
    for (size_t i = 0; (name = ksi_gpu_short_name(i)); i++) {
        ks_device *device;
        text->failed |= ks_device_from_name(name, &device) != KS_OK;
        ksi_text_printf(text, "    {\"%s\", \"%s\"},\n", name, device ? device->name : "");
        ks_device_release(device);
    }
    end_pairs(text);
}

ks_status ksi_stored_set_export_header(const ksi_stored_set *set, char **header)
{
    static const char marker[] = "@TABLES@";
    const char *frame = ksi_embedded("tuned_header.h.in")->text, *tables = strstr(frame, marker);
    ksi_text text = {0};
    ksi_text_add(&text, frame, (size_t)(tables - frame));
    print_records(&text, set);
    print_defaults(&text, set);
    print_other_spellings(&text);
    ksi_text_printf(&text, "%s", tables + strlen(marker));
    return ksi_text_finish(&text, header);
}

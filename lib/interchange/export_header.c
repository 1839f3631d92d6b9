/* The best configurations as a C header. Whatever users named appears only in string literals, so
 * no name can clash with C or turn into code. */
#include <math.h>
#include <stdlib.h>

#include "interchange/foreign_writer.h"

static const char prologue[] =
    "/* Tuned configurations, written by libkernelselect. This header needs no library.\n"
    " *\n"
    " *     const long long sizes[] = {512, 512};\n"
    " *     const ks_tuned *tuned = ks_tuned_find(family, gpu_name, \"dtype=f32\", sizes, 2);\n"
    " *     int tile = tuned ? (int)ks_tuned_value(tuned, \"tile\")->number : 16;\n"
    " */\n"
    "#ifndef KERNELSELECT_TUNED_H\n"
    "#define KERNELSELECT_TUNED_H\n"
    "\n"
    "#include <ctype.h>\n"
    "#include <string.h>\n"
    "\n"
    "typedef struct ks_tuned_setting {\n"
    "    const char *name; /* NULL ends a list */\n"
    "    const char *text;\n"
    "    double number; /* 0 for a string */\n"
    "} ks_tuned_setting;\n"
    "\n"
    "typedef struct ks_tuned {\n"
    "    const char *family, *gpu;\n"
    "    const char *traits; /* what is not a size, as in \"dtype=f16,layout=nt\" */\n"
    "    const ks_tuned_setting *sizes, *config;\n"
    "} ks_tuned;\n"
    "\n";

static const char epilogue[] =
    "/* NULL if it has no such parameter. */\n"
    "static inline const ks_tuned_setting *ks_tuned_value(const ks_tuned *tuned, const char "
    "*name)\n"
    "{\n"
    "    for (const ks_tuned_setting *setting = tuned->config; setting->name; setting++)\n"
    "        if (strcmp(setting->name, name) == 0)\n"
    "            return setting;\n"
    "    return NULL;\n"
    "}\n"
    "\n"
    "/* Heeds only letters and digits, and not their case. */\n"
    "static inline int ks_tuned_same_gpu(const char *a, const char *b)\n"
    "{\n"
    "    for (;; a++, b++) {\n"
    "        while (*a && !isalnum((unsigned char)*a))\n"
    "            a++;\n"
    "        while (*b && !isalnum((unsigned char)*b))\n"
    "            b++;\n"
    "        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))\n"
    "            return !*a && !*b;\n"
    "    }\n"
    "}\n"
    "\n"
    "/* The record whose sizes are nearest by ratio, or NULL. `gpu` and `traits` may be NULL, for\n"
    " * any. Whether the configuration is legal at other sizes than its own is not checked. */\n"
    "static inline const ks_tuned *ks_tuned_find(const char *family, const char *gpu,\n"
    "                                            const char *traits, const long long *sizes,\n"
    "                                            size_t size_count)\n"
    "{\n"
    "    const ks_tuned *nearest = NULL;\n"
    "    double least = 0;\n"
    "    for (const ks_tuned *tuned = ks_tuned_table; tuned->family; tuned++) {\n"
    "        if (strcmp(tuned->family, family) != 0 || (gpu && !ks_tuned_same_gpu(tuned->gpu, "
    "gpu)) ||\n"
    "            (traits && strcmp(tuned->traits, traits) != 0))\n"
    "            continue;\n"
    "        double distance = 1;\n"
    "        const ks_tuned_setting *size = tuned->sizes;\n"
    "        for (size_t i = 0; i < size_count || size->name; i++, size += size->name != NULL) {\n"
    "            double ours = size->number > 1 ? size->number : 1;\n"
    "            double theirs = i < size_count && sizes[i] > 1 ? (double)sizes[i] : 1;\n"
    "            distance *= ours > theirs ? ours / theirs : theirs / ours;\n"
    "        }\n"
    "        if (!nearest || distance < least) {\n"
    "            nearest = tuned;\n"
    "            least = distance;\n"
    "        }\n"
    "    }\n"
    "    return nearest;\n"
    "}\n"
    "\n"
    "#endif\n";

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

static void print_row(ksi_text *table, const ksi_stored_record *stored, size_t number,
                      json_t *problem)
{
    ksi_text_printf(table, "    {");
    print_literal(table, stored->family);
    print_literal(table, stored->gpu);
    ksi_text_printf(table, "\"");
    const char *name, *separator = "";
    json_t *value;
    json_object_foreach (problem, name, value) {
        if (!json_is_string(value))
            continue;
        ksi_text_printf(table, "%s", separator);
        print_escaped(table, name);
        ksi_text_printf(table, "=");
        print_escaped(table, json_string_value(value));
        separator = ",";
    }
    ksi_text_printf(table, "\", ks_tuned_sizes_%zu, ks_tuned_config_%zu},\n", number, number);
}

static ks_status print_entry(ksi_text *text, ksi_text *table, const ksi_stored_record *stored,
                             size_t number)
{
    json_t *problem = json_incref(stored->problem),
           *config = ksi_unpack_object(stored->leaders[0].config);
    ks_status status = config ? KS_OK : ksi_out_of_memory();
    print_settings(text, "sizes", number, problem, true);
    print_settings(text, "config", number, config, false);
    print_row(table, stored, number, problem);
    json_decref(problem);
    json_decref(config);
    return status;
}

ks_status ksi_stored_set_export_header(const ksi_stored_set *set, char **header)
{
    ksi_text text = {0}, table = {0};
    ks_status status = KS_OK;
    ksi_text_add(&text, prologue, strlen(prologue));
    ksi_text_printf(&table, "\nstatic const ks_tuned ks_tuned_table[] = {\n");
    for (size_t index = 0, number = 0; index < set->count && status == KS_OK; number++)
        status = print_entry(&text, &table, ksi_stored_set_next_subject(set, &index), number);
    ksi_text_printf(&table, "    {NULL, NULL, NULL, NULL, NULL},\n};\n\n%s", epilogue);

    text.failed |= table.failed;
    ksi_text_add(&text, table.data, table.length);
    free(table.data);
    if (status == KS_OK)
        return ksi_text_finish(&text, header);
    free(text.data);
    return status;
}

#include "results/stored_problem.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "model/problem.h"
#include "model/recorded_family.h"

enum { MAX_FIELDS = 64 };

json_t *ksi_stored_problem_in_order(json_t *problem, const json_t *sizes)
{
    /* Setting a key again leaves it in its first place. */
    json_t *ordered = json_object(), *value;
    const char *name;
    for (size_t i = 0; i < json_array_size(sizes); i++) {
        name = json_string_value(json_array_get(sizes, i));
        if (name && json_is_number(value = json_object_get(problem, name)))
            ksi_json_put(&ordered, name, json_incref(value));
    }
    json_object_foreach (problem, name, value) {
        if (json_is_number(value))
            ksi_json_put(&ordered, name, json_incref(value));
    }
    json_object_foreach (problem, name, value) {
        if (!json_is_number(value))
            ksi_json_put(&ordered, name, json_incref(value));
    }
    return ordered;
}

/* 0 for x, 1 for y and so on; -1 for any other name. */
static int bare_size_index(const char *name)
{
    for (int i = 0; i < KSI_MAX_SIZES; i++)
        if (strcmp(name, ksi_bare_size_names[i]) == 0)
            return i;
    return -1;
}

/* x is the family's first size, whatever the family calls it. Kernel Launcher pads its sizes with
 * ones, past those that the kernel has. */
static json_t *with_sizes_named(const ks_family *family, json_t *problem)
{
    json_t *named = json_object(), *value;
    const char *name;
    json_object_foreach (problem, name, value) {
        int bare = ksi_problem_has_field(family, name) ? -1 : bare_size_index(name);
        if (bare >= 0 && (size_t)bare < family->size_count)
            ksi_json_put(&named, family->sizes[bare].name, json_incref(value));
        else if (bare < 0 || json_number_value(value) != 1)
            ksi_json_put(&named, name, json_incref(value));
    }
    return named;
}

ks_status ksi_stored_problem_decode(const ks_family *family, json_t *json, ks_problem *problem)
{
    if (ksi_problem_from_json(family, json, problem) == KS_OK)
        return KS_OK;
    json_t *named = with_sizes_named(family, json);
    ks_status status = named ? ksi_problem_from_json(family, named, problem) : ksi_out_of_memory();
    json_decref(named);
    return status;
}

typedef struct field {
    const char *name;
    json_t *value;
    bool case_counts; /* another field's name differs from this one only in case */
} field;

static int compare_fields(const void *first, const void *second)
{
    const field *a = first, *b = second;
    int order = strcasecmp_l(a->name, b->name, ksi_c_locale());
    return order ? order : strcmp(a->name, b->name);
}

static void add_in_lower_case(ksi_text *text, const char *word)
{
    size_t start = text->length;
    ksi_text_add(text, word, strlen(word));
    locale_t locale = ksi_c_locale();
    for (size_t i = start; !text->failed && i < text->length; i++)
        text->data[i] = (char)tolower_l((unsigned char)text->data[i], locale);
}

static void add_to_key(ksi_text *key, const field *given)
{
    const char *word = json_string_value(given->value);
    bool is_padding = bare_size_index(given->name) > 0 && json_number_value(given->value) == 1;
    bool is_type = word && ksi_same_word(given->name, "dtype");
    if (is_padding || (is_type && ksi_same_word(word, ks_dtype_name(KS_DTYPE_NONE))))
        return;
    if (is_type && ksi_dtype_parse(word) != KS_DTYPE_NONE)
        word = ks_dtype_name(ksi_dtype_parse(word));

    if (given->case_counts)
        ksi_text_add(key, given->name, strlen(given->name));
    else
        add_in_lower_case(key, given->name);
    ksi_text_add(key, "=", 1);
    int64_t size;
    if (word)
        add_in_lower_case(key, word);
    else if (ksi_json_integer(given->value, &size))
        ksi_text_printf(key, "%lld", (long long)size);
    else
        ksi_json_print(key, given->value);
    ksi_text_add(key, ",", 1);
}

static ks_status key_of_fields(json_t *problem, char **key)
{
    if (json_object_size(problem) > MAX_FIELDS)
        return ksi_fail(KS_ERROR_LIMIT, "a problem has at most %d fields", MAX_FIELDS);
    field fields[MAX_FIELDS], next = {0};
    size_t count = 0;
    json_object_foreach (problem, next.name, next.value) {
        fields[count++] = next;
    }
    qsort(fields, count, sizeof *fields, compare_fields);
    for (size_t i = 1; i < count; i++)
        if (ksi_same_word(fields[i - 1].name, fields[i].name))
            fields[i - 1].case_counts = fields[i].case_counts = true;

    ksi_text text = {0};
    for (size_t i = 0; i < count; i++)
        add_to_key(&text, &fields[i]);
    return ksi_text_finish(&text, key);
}

/* The problem as `spell` writes it, or as it is if the family cannot read it. */
static json_t *respelled(const ks_family *family, json_t *json,
                         json_t *(*spell)(const ks_problem *))
{
    ks_problem problem;
    ks_status status =
        family ? ksi_stored_problem_decode(family, json, &problem) : KS_ERROR_NOT_FOUND;
    if (status == KS_ERROR_MEMORY)
        return NULL;
    return status == KS_OK ? spell(&problem) : json_incref(json);
}

json_t *ksi_stored_problem_as_usual(const ks_family *family, json_t *problem)
{
    return respelled(family, problem, ksi_problem_to_json);
}

ks_status ksi_stored_problem_key(const ks_family *family, json_t *problem, char **key)
{
    json_t *usual = ksi_stored_problem_as_usual(family, problem);
    ks_status status = usual ? key_of_fields(usual, key) : ksi_out_of_memory();
    json_decref(usual);
    return status;
}

static json_t *every_field(const ks_problem *problem)
{
    const ks_family *family = problem->family;
    json_t *json = json_object();
    for (size_t i = 0; i < family->size_count; i++)
        ksi_json_put(&json, family->sizes[i].name, json_integer(problem->size[i]));
    for (size_t i = 0; i < family->trait_count; i++)
        ksi_json_put(&json, family->traits[i].name,
                     json_string(family->traits[i].values[problem->trait[i]]));
    return json;
}

json_t *ksi_stored_problem_in_full(const ks_family *family, json_t *problem)
{
    return respelled(family, problem, every_field);
}

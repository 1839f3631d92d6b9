#include "model/problem.h"

#include <math.h>
#include <stdlib.h>

int ksi_problem_find_size(const ks_family *family, const char *name)
{
    /* Case is forgiven only if it decides nothing: a family may have both N and n. */
    int loose = -1;
    for (size_t i = 0; i < family->size_count; i++) {
        if (strcmp(family->sizes[i].name, name) == 0)
            return (int)i;
        if (ksi_same_word(family->sizes[i].name, name))
            loose = (int)i;
    }
    return loose;
}

static int find_trait(const ks_family *family, const char *name)
{
    for (size_t i = 0; i < family->trait_count; i++)
        if (ksi_same_word(family->traits[i].name, name))
            return (int)i;
    return -1;
}

bool ksi_problem_has_field(const ks_family *family, const char *name)
{
    return ksi_problem_find_size(family, name) >= 0 || find_trait(family, name) >= 0;
}

/* Fails with the message so far and a list of what would have been right, which it frees. */
static ks_status fail_with_choices(ksi_text *choices)
{
    if (choices->data && !choices->failed)
        ksi_set_message("%s; use %s", ks_last_error(), choices->data);
    free(choices->data);
    return KS_ERROR_ARGUMENT;
}

static ks_status fail_unknown_field(const ks_family *family, const char *name)
{
    ksi_text choices = {0};
    for (size_t i = 0; i < family->size_count; i++)
        ksi_text_printf(&choices, "%s%s", choices.length ? ", " : "", family->sizes[i].name);
    for (size_t i = 0; i < family->trait_count; i++)
        ksi_text_printf(&choices, "%s%s", choices.length ? ", " : "", family->traits[i].name);
    ksi_set_message("a problem of %s has no \"%s\"", family->name, name);
    return fail_with_choices(&choices);
}

static ks_status set_size(ks_problem *problem, size_t index, const char *value)
{
    if (!ksi_parse_integer(value, &problem->size[index]) || problem->size[index] < 0)
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "%s must be a whole number that is not negative, not \"%s\"",
                        problem->family->sizes[index].name, value);
    return KS_OK;
}

static int find_trait_value(const ksi_trait *trait, const char *value)
{
    for (size_t i = 0; i < trait->value_count; i++)
        if (ksi_same_word(trait->values[i], value))
            return (int)i;
    return -1;
}

static ks_status set_trait(ks_problem *problem, size_t index, const char *value)
{
    const ksi_trait *trait = &problem->family->traits[index];
    int found = find_trait_value(trait, value);
    if (found < 0 && ksi_dtype_parse(value) != KS_DTYPE_NONE)
        found = find_trait_value(trait, ks_dtype_name(ksi_dtype_parse(value)));
    if (found >= 0) {
        problem->trait[index] = (uint8_t)found;
        return KS_OK;
    }
    ksi_text choices = {0};
    for (size_t i = 0; i < trait->value_count; i++)
        ksi_text_printf(&choices, "%s%s", i ? ", " : "", trait->values[i]);
    ksi_set_message("%s has no %s \"%s\"", problem->family->name, trait->name, value);
    return fail_with_choices(&choices);
}

ks_problem ksi_problem_begin(const ks_family *family)
{
    ks_problem problem = {.family = family};
    for (size_t i = 0; i < family->size_count; i++)
        problem.size[i] = family->sizes[i].fallback;
    return problem;
}

ks_status ksi_problem_set(ks_problem *problem, const char *name, const char *value)
{
    int size = ksi_problem_find_size(problem->family, name),
        trait = find_trait(problem->family, name);
    if (size >= 0)
        return set_size(problem, (size_t)size, value);
    if (trait >= 0)
        return set_trait(problem, (size_t)trait, value);
    return fail_unknown_field(problem->family, name);
}

bool ksi_may_be_thousands(const char *number)
{
    size_t digits = strspn(number, "0123456789");
    return digits >= 1 && digits <= 3 && number[0] != '0' && strcmp(number + digits, ".000") == 0;
}

ks_status ksi_problem_set_typed(ks_problem *problem, const char *name, const char *value)
{
    if (ksi_may_be_thousands(value))
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "%s \"%s\" is ambiguous: write no separators of thousands", name, value);
    return ksi_problem_set(problem, name, value);
}

ks_status ksi_problem_settle(ks_problem *problem)
{
    const ks_family *family = problem->family;
    for (size_t i = 0; i < family->size_count; i++)
        if (problem->size[i] == KSI_REQUIRED)
            return ksi_fail(KS_ERROR_ARGUMENT, "a problem of %s needs its size %s, as in %s=1024",
                            family->name, family->sizes[i].name, family->sizes[i].name);
    return family->ops->settle_problem ? family->ops->settle_problem(problem) : KS_OK;
}

/* `given` has a bit for each size and trait that the text has set. */
static ks_status claim(unsigned *given, int field, const char *name)
{
    if (*given & (1U << field))
        return ksi_fail(KS_ERROR_ARGUMENT, "the problem gives %s twice", name);
    *given |= 1U << field;
    return KS_OK;
}

static ks_status read_bare_sizes(ks_problem *problem, char *sizes, unsigned *given)
{
    const ks_family *family = problem->family;
    for (size_t i = 0; sizes; i++) {
        if (i == family->size_count)
            return ksi_fail(KS_ERROR_ARGUMENT, "too many sizes: a problem of %s has %zu",
                            family->name, i);
        KSI_TRY(
            ksi_problem_set_typed(problem, family->sizes[i].name, ksi_trim(strsep(&sizes, "xX"))));
        if (claim(given, (int)i, family->sizes[i].name) != KS_OK)
            return ksi_fail(KS_ERROR_ARGUMENT,
                            "%s; join bare sizes with x, as in 512x512, and "
                            "write no separators of thousands",
                            ks_last_error());
    }
    return KS_OK;
}

#define SPACES " \t\r\n"

static bool begins_with_name(const char *text)
{
    size_t length = strcspn(text, SPACES ",=");
    return length > 0 && text[length + strspn(text + length, SPACES)] == '=';
}

char *ksi_problem_next_field(char **text)
{
    char *field = *text + strspn(*text, SPACES), *end = field;
    while (*(end += strcspn(end, SPACES ",")) && *end != ',') {
        char *next = end + strspn(end, SPACES);
        if (end[-1] != '=' && begins_with_name(next))
            break;
        end = next;
    }
    *text = *end ? end + 1 : NULL;
    *end = '\0';
    return ksi_trim(field);
}

static ks_status read_fields(ks_problem *problem, char *fields)
{
    unsigned given = 0;
    while (fields) {
        char *value = ksi_problem_next_field(&fields);
        if (*value == '\0')
            continue;
        if (!strchr(value, '=')) {
            KSI_TRY(read_bare_sizes(problem, value, &given));
            continue;
        }
        const char *name = ksi_trim(strsep(&value, "="));
        KSI_TRY(ksi_problem_set_typed(problem, name, ksi_trim(value)));
        int size = ksi_problem_find_size(problem->family, name);
        KSI_TRY(claim(&given, size >= 0 ? size : KSI_MAX_SIZES + find_trait(problem->family, name),
                      name));
    }
    return ksi_problem_settle(problem);
}

ks_status ksi_problem_parse(const ks_family *family, const char *text, ks_problem *problem)
{
    char *fields;
    KSI_TRY(ksi_copy_string(text, &fields));
    *problem = ksi_problem_begin(family);
    ks_status status = read_fields(problem, fields);
    free(fields);
    return status;
}

static bool size_is_shown(const ks_problem *problem, size_t index)
{
    const ksi_size *size = &problem->family->sizes[index];
    return !size->quiet || problem->size[index] != size->fallback;
}

static bool trait_is_shown(const ks_problem *problem, size_t index)
{
    return !problem->family->traits[index].quiet || problem->trait[index] != 0;
}

static const char *trait_value(const ks_problem *problem, size_t index)
{
    return problem->family->traits[index].values[problem->trait[index]];
}

void ksi_problem_print(ksi_text *text, const ks_problem *problem)
{
    const ks_family *family = problem->family;
    size_t start = text->length;
    for (size_t i = 0; i < family->size_count; i++)
        if (size_is_shown(problem, i))
            ksi_text_printf(text, "%s%s=%lld", text->length > start ? "," : "",
                            family->sizes[i].name, (long long)problem->size[i]);
    for (size_t i = 0; i < family->trait_count; i++)
        if (trait_is_shown(problem, i))
            ksi_text_printf(text, "%s%s=%s", text->length > start ? "," : "",
                            family->traits[i].name, trait_value(problem, i));
}

json_t *ksi_problem_to_json(const ks_problem *problem)
{
    const ks_family *family = problem->family;
    json_t *json = json_object();
    for (size_t i = 0; i < family->size_count; i++)
        if (size_is_shown(problem, i))
            ksi_json_put(&json, family->sizes[i].name, json_integer(problem->size[i]));
    for (size_t i = 0; i < family->trait_count; i++)
        if (trait_is_shown(problem, i))
            ksi_json_put(&json, family->traits[i].name, json_string(trait_value(problem, i)));
    return json;
}

ks_status ksi_problem_from_json(const ks_family *family, const json_t *json, ks_problem *problem)
{
    if (!json_is_object(json))
        return ksi_fail(KS_ERROR_FORMAT, "a problem must be an object");
    *problem = ksi_problem_begin(family);
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)json, name, value) {
        int size = ksi_problem_find_size(family, name);
        ks_status status = KS_OK;
        if (json_is_string(value) || size < 0)
            status = ksi_problem_set(problem, name,
                                     json_is_string(value) ? json_string_value(value) : "");
        else if (!ksi_json_integer(value, &problem->size[size]) || problem->size[size] < 0)
            status =
                ksi_fail(KS_ERROR_FORMAT, "%s must be a whole number that is not negative", name);
        if (status != KS_OK)
            return KS_ERROR_FORMAT;
    }
    return ksi_problem_settle(problem) == KS_OK ? KS_OK : KS_ERROR_FORMAT;
}

double ksi_problem_distance(const ks_problem *a, const ks_problem *b)
{
    double ratio = 1, traits = 0;
    for (size_t i = 0; i < a->family->size_count; i++) {
        double x = fmax((double)a->size[i], 1), y = fmax((double)b->size[i], 1);
        ratio *= x > y ? x / y : y / x;
    }
    for (size_t i = 0; i < a->family->trait_count; i++)
        traits += a->trait[i] == b->trait[i] ? 0 : a->family->traits[i].distance;
    return log2(ratio) + traits;
}

ks_status ks_problem_copy(const ks_problem *problem, ks_problem **copy)
{
    KSI_REQUIRE_OUT(copy);
    KSI_REQUIRE(problem);
    *copy = malloc(sizeof **copy);
    if (!*copy)
        return ksi_out_of_memory();
    **copy = *problem;
    ksi_retain(problem->family);
    return KS_OK;
}

ks_status ks_problem_parse(const ks_family *family, const char *text, ks_problem **problem)
{
    KSI_REQUIRE_OUT(problem);
    KSI_REQUIRE(family);
    ks_problem parsed;
    KSI_TRY(ksi_problem_parse(family, text, &parsed));
    return ks_problem_copy(&parsed, problem);
}

const ks_family *ks_problem_family(const ks_problem *problem)
{
    return problem ? problem->family : NULL;
}

int64_t ks_problem_size(const ks_problem *problem, const char *name)
{
    int index = problem && name ? ksi_problem_find_size(problem->family, name) : -1;
    return index < 0 ? -1 : problem->size[index];
}

const char *ks_problem_trait(const ks_problem *problem, const char *name)
{
    int index = problem && name ? find_trait(problem->family, name) : -1;
    return index < 0 ? NULL : trait_value(problem, (size_t)index);
}

ks_status ks_problem_text(const ks_problem *problem, char **text)
{
    KSI_REQUIRE_OUT(text);
    KSI_REQUIRE(problem);
    ksi_text printed = {0};
    ksi_problem_print(&printed, problem);
    return ksi_text_finish(&printed, text);
}

void ks_problem_release(ks_problem *problem)
{
    if (problem)
        ks_family_release((ks_family *)problem->family);
    free(problem);
}

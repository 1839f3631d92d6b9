#include "results/decoder.h"

#include <stdlib.h>

#include "base/hash.h"
#include "model/problem.h"
#include "model/recorded_family.h"
#include "results/scanner.h"

typedef struct memo {
    const char *json;
    const ks_config *config;
} memo;

struct ksi_decoder {
    const ks_family *family;
    ksi_text scratch; /* holds the two strings of the latest member */
    memo memos[1 << 13];
};

typedef struct member {
    const char *name, *value;
    bool is_string;
} member;

ksi_decoder *ksi_decoder_create(const ks_family *family)
{
    ksi_decoder *decoder = calloc(1, sizeof *decoder);
    if (decoder)
        decoder->family = family;
    return decoder;
}

void ksi_decoder_destroy(ksi_decoder *decoder)
{
    if (decoder)
        free(decoder->scratch.data);
    free(decoder);
}

/* An entry's text has been scanned before, so only memory can fail. */
static ks_status read_member(ksi_decoder *decoder, ksi_scanner *scanner, member *read)
{
    ksi_text *scratch = &decoder->scratch;
    scratch->length = 0;
    ksi_token_decode(scratch, ksi_scan_name(scanner));
    size_t value_start = ++scratch->length; /* past the name's terminator */
    ksi_token value = ksi_scan_value(scanner);
    ksi_token_print(scratch, value);
    if (scratch->failed || scanner->failed)
        return ksi_out_of_memory();
    *read = (member){scratch->data, scratch->data + value_start, *value.start == '"'};
    return KS_OK;
}

/* Other tools do not name their sizes: x is the family's first, whatever that calls it. */
static const char *own_name(const ks_family *family, const char *name)
{
    for (size_t i = 0; i < family->size_count; i++)
        if (strcmp(name, ksi_bare_size_names[i]) == 0 && !ksi_problem_has_field(family, name))
            return family->sizes[i].name;
    return name;
}

/* Kernel Launcher pads its sizes with ones, past those that the kernel has. */
static bool is_padding(const ks_family *family, const member *field)
{
    for (size_t i = family->size_count; i < KSI_MAX_SIZES; i++)
        if (strcmp(field->name, ksi_bare_size_names[i]) == 0)
            return strcmp(field->value, "1") == 0 && !ksi_problem_has_field(family, field->name);
    return false;
}

ks_status ksi_decode_problem(ksi_decoder *decoder, const char *json, ks_problem *problem)
{
    *problem = ksi_problem_begin(decoder->family);
    ksi_scanner scanner = {.at = json};
    for (bool more = ksi_scan_open(&scanner, '{'); more; more = ksi_scan_next(&scanner, '}')) {
        member field;
        KSI_TRY(read_member(decoder, &scanner, &field));
        if (!is_padding(decoder->family, &field))
            KSI_TRY(ksi_problem_set(problem, own_name(decoder->family, field.name), field.value));
    }
    return ksi_problem_settle(problem);
}

/* The index among the parameter's values, or -1. */
static int find_value(const ks_parameter *parameter, const member *setting)
{
    const char *text = setting->value;
    ks_value value = {.type = KS_VALUE_INTEGER};
    if (setting->is_string)
        value = (ks_value)KSI_STRING(text);
    else if (*text == 't' || *text == 'f')
        value = (ks_value)KSI_BOOLEAN(*text == 't');
    else if (!ksi_parse_integer(text, &value.integer))
        value.type = KS_VALUE_REAL;
    if (value.type == KS_VALUE_REAL && !ksi_parse_real(text, &value.real))
        return -1;
    return ksi_parameter_find_value(parameter, &value);
}

static ks_status read_config(ksi_decoder *decoder, const char *json, ks_config *config)
{
    const ks_family *family = decoder->family;
    *config = (ks_config){.family = family};
    bool given[KSI_MAX_PARAMETERS] = {false};
    ksi_scanner scanner = {.at = json};
    for (bool more = ksi_scan_open(&scanner, '{'); more; more = ksi_scan_next(&scanner, '}')) {
        member setting;
        KSI_TRY(read_member(decoder, &scanner, &setting));
        int parameter = ksi_family_find_parameter(family, setting.name);
        if (parameter < 0)
            return ksi_fail(KS_ERROR_FORMAT, "%s has no parameter \"%s\"", family->name,
                            setting.name);
        int index = find_value(&family->parameters[parameter], &setting);
        if (index < 0)
            return ksi_fail(KS_ERROR_FORMAT, "%s is no value of %s", setting.value, setting.name);
        if (given[parameter])
            return ksi_fail(KS_ERROR_FORMAT, "the configuration gives %s twice", setting.name);
        config->index[parameter] = (uint16_t)index;
        given[parameter] = true;
    }
    for (size_t i = 0; i < family->parameter_count; i++)
        if (!given[i] && family->parameters[i].value_count > 1)
            return ksi_fail(KS_ERROR_FORMAT, "the configuration lacks %s",
                            family->parameters[i].name);
    return KS_OK;
}

ks_status ksi_decode_config(ksi_decoder *decoder, const char *json, ks_config *config)
{
    memo *known = &decoder->memos[ksi_quick_hash(json, strlen(json)) % KSI_COUNT(decoder->memos)];
    if (known->json && strcmp(known->json, json) == 0) {
        *config = *known->config;
        return KS_OK;
    }
    KSI_TRY(read_config(decoder, json, config));
    *known = (memo){json, config};
    return KS_OK;
}

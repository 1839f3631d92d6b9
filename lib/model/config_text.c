/* Configurations as text and as JSON. */
#include <ctype.h>
#include <stdlib.h>

#include "model/config.h"
#include "model/kernel_family.h"

/* Gives the parameters that are not `given` their defaults, which depend on the kernel. A user's
 * family has none, so only a parameter with one value may be left out. */
static ks_status fill_in_defaults(ks_config *config, const bool *given, ks_status failure)
{
    const ks_family *family = config->family;
    const ksi_family_kernel *member = ksi_kernel_of(config);
    for (size_t i = 0; i < family->parameter_count; i++) {
        if (given[i])
            continue;
        if (member)
            config->index[i] = member->defaults.index[i];
        else if (family->parameters[i].value_count > 1)
            return ksi_fail(failure, "the configuration lacks %s", family->parameters[i].name);
    }
    return KS_OK;
}

/* After a change of kernel, the base's values are of no use where the new one lacks a parameter. */
static void drop_other_kernels_values(ks_config *config, const ks_config *base, const bool *given)
{
    const ksi_family_kernel *member = ksi_kernel_of(config);
    if (!member || member == ksi_kernel_of(base))
        return;
    for (size_t i = 0; i < config->family->parameter_count; i++)
        if (!given[i] && !member->has[i])
            config->index[i] = member->defaults.index[i];
}

/* As in CSV: between double quotes, with each of its own doubled. */
static bool is_quoted_form(const char *spelling, const char *string)
{
    if (*spelling++ != '"')
        return false;
    for (; *string; string++)
        if (*spelling++ != *string || (*string == '"' && *spelling++ != '"'))
            return false;
    return strcmp(spelling, "\"") == 0;
}

/* A number may be spelled in any way. A string that looks like one needs quotes only if the
 * parameter has that number too. */
static int find_spelled_value(const ks_parameter *parameter, const char *spelling)
{
    for (size_t i = 0; *spelling == '"' && i < parameter->value_count; i++)
        if (parameter->values[i].type == KS_VALUE_STRING &&
            is_quoted_form(spelling, parameter->values[i].string))
            return (int)i;

    ks_value value = KSI_STRING(spelling);
    if (ksi_same_word(spelling, "true") || ksi_same_word(spelling, "false"))
        value = (ks_value)KSI_BOOLEAN(ksi_same_word(spelling, "true"));
    else if (ksi_parse_integer(spelling, &value.integer))
        value.type = KS_VALUE_INTEGER;
    else if (ksi_parse_real(spelling, &value.real))
        value.type = KS_VALUE_REAL;
    int index = ksi_parameter_find_value(parameter, &value);
    return index >= 0 ? index
                      : ksi_parameter_find_value(parameter, &(ks_value)KSI_STRING(spelling));
}

static bool needs_quotes(const ks_parameter *parameter, size_t index)
{
    if (parameter->values[index].type != KS_VALUE_STRING)
        return false;
    const char *string = parameter->values[index].string, *comma = strchr(string, ',');
    const char *last = string + strlen(string) - (*string != '\0');
    return *string == '"' || isspace_l((unsigned char)*string, ksi_c_locale()) ||
           isspace_l((unsigned char)*last, ksi_c_locale()) || *last == ',' ||
           (comma && strchr(comma, '=')) || find_spelled_value(parameter, string) != (int)index;
}

static void print_value(ksi_text *text, const ks_parameter *parameter, size_t index)
{
    if (!needs_quotes(parameter, index)) {
        ksi_value_print(text, &parameter->values[index]);
        return;
    }
    ksi_text_add(text, "\"", 1);
    ksi_text_add_escaped(text, parameter->values[index].string);
    ksi_text_add(text, "\"", 1);
}

static ks_status fail_undeclared_value(ks_status status, const ks_parameter *parameter)
{
    enum { MOST_LISTED = 32 };
    ksi_text values = {0};
    for (size_t i = 0; i < parameter->value_count && i <= MOST_LISTED; i++) {
        ksi_text_printf(&values, "%s", i ? ", " : "");
        if (i < MOST_LISTED)
            print_value(&values, parameter, i);
        else
            ksi_text_printf(&values, "and %zu more", parameter->value_count - i);
    }
    ksi_set_message("%s must be one of %s", parameter->name,
                    values.data && !values.failed ? values.data : "its declared values");
    free(values.data);
    return status;
}

/* Past the quotes of the setting's value, if it has them. */
static char *skip_quoted(char *setting)
{
    char *at = setting + strcspn(setting, "=");
    at += *at == '=';
    at += strspn(at, " \t");
    for (char *closing; *at == '"' && (closing = strchr(at + 1, '"'));)
        at = closing + 1;
    return at;
}

/* A comma ends a value only where a name and "=" follow it, so that a value
 * may be "pair<int,int>". */
static char *next_setting(char **settings)
{
    char *setting = *settings;
    for (char *comma = strchr(skip_quoted(setting), ','); comma; comma = strchr(comma + 1, ',')) {
        if (comma[1 + strcspn(comma + 1, ",=")] == '=' || comma[1] == '\0') {
            *comma = '\0';
            *settings = comma + 1;
            return setting;
        }
    }
    *settings = NULL;
    return setting;
}

static ks_status read_settings(ks_config *config, char *settings, const ks_config *base)
{
    const ks_family *family = config->family;
    bool given[KSI_MAX_PARAMETERS] = {false};
    while (settings && *(settings = ksi_trim(settings))) {
        char *value = next_setting(&settings);
        const char *name = ksi_trim(strsep(&value, "="));
        int parameter = ksi_family_find_parameter(family, name);
        if (parameter < 0)
            return ksi_fail(KS_ERROR_ARGUMENT, "%s has no parameter \"%s\"", family->name, name);
        if (given[parameter])
            return ksi_fail(KS_ERROR_ARGUMENT, "the configuration gives %s twice", name);
        int index =
            value ? find_spelled_value(&family->parameters[parameter], ksi_trim(value)) : -1;
        if (index < 0)
            return fail_undeclared_value(KS_ERROR_ARGUMENT, &family->parameters[parameter]);
        config->index[parameter] = (uint16_t)index;
        given[parameter] = true;
    }
    if (!base)
        return fill_in_defaults(config, given, KS_ERROR_ARGUMENT);
    drop_other_kernels_values(config, base, given);
    return KS_OK;
}

ks_status ksi_config_parse(const ks_family *family, const char *text, const ks_config *base,
                           ks_config *config)
{
    if (base && base->family != family)
        return ksi_fail(KS_ERROR_ARGUMENT, "the base configuration is not of this family");
    char *settings;
    KSI_TRY(ksi_copy_string(text, &settings));
    *config = base ? *base : (ks_config){.family = family};
    ks_status status = read_settings(config, settings, base);
    free(settings);
    return status;
}

void ksi_config_print(ksi_text *text, const ks_config *config)
{
    for (size_t i = 0; i < config->family->parameter_count; i++) {
        if (ksi_config_ignores(config, i))
            continue;
        ksi_text_printf(text, "%s%s=", i ? "," : "", config->family->parameters[i].name);
        print_value(text, &config->family->parameters[i], config->index[i]);
    }
}

json_t *ksi_config_to_json(const ks_config *config)
{
    json_t *json = json_object();
    for (size_t i = 0; i < config->family->parameter_count; i++)
        ksi_json_put(&json, config->family->parameters[i].name,
                     ksi_value_to_json(ksi_config_value(config, i)));
    return json;
}

static ks_status read_member(ks_config *config, const char *name, const json_t *json, bool *given)
{
    const ks_family *family = config->family;
    int parameter = ksi_family_find_parameter(family, name);
    if (parameter < 0)
        return ksi_fail(KS_ERROR_FORMAT, "%s has no parameter \"%s\"", family->name, name);
    ks_value value;
    int index = ksi_value_from_json(json, &value)
                    ? ksi_parameter_find_value(&family->parameters[parameter], &value)
                    : -1;
    if (index < 0)
        return fail_undeclared_value(KS_ERROR_FORMAT, &family->parameters[parameter]);
    config->index[parameter] = (uint16_t)index;
    given[parameter] = true;
    return KS_OK;
}

ks_status ksi_config_from_json(const ks_family *family, const json_t *json, ks_config *config)
{
    if (!json_is_object(json))
        return ksi_fail(KS_ERROR_FORMAT, "a configuration must be an object");
    *config = (ks_config){.family = family};
    bool given[KSI_MAX_PARAMETERS] = {false};
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)json, name, value) {
        KSI_TRY(read_member(config, name, value, given));
    }
    return fill_in_defaults(config, given, KS_ERROR_FORMAT);
}

ks_status ksi_config_from_packed(const ks_family *family, const ksi_packed_object *object,
                                 ks_config *config)
{
    *config = (ks_config){.family = family};
    bool given[KSI_MAX_PARAMETERS] = {false};
    for (size_t i = 0; i < object->count; i++)
        KSI_TRY(read_member(config, object->members[i].key, object->members[i].value, given));
    return fill_in_defaults(config, given, KS_ERROR_FORMAT);
}

ks_status ks_config_parse(const ks_family *family, const char *text, const ks_config *base,
                          ks_config **config)
{
    KSI_REQUIRE_OUT(config);
    KSI_REQUIRE(family);
    KSI_REQUIRE(text);
    ks_config parsed;
    KSI_TRY(ksi_config_parse(family, text, base, &parsed));
    return ks_config_copy(&parsed, config);
}

ks_status ks_config_text(const ks_config *config, char **text)
{
    KSI_REQUIRE_OUT(text);
    KSI_REQUIRE(config);
    ksi_text printed = {0};
    ksi_config_print(&printed, config);
    return ksi_text_finish(&printed, text);
}

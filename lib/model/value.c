#include "model/value.h"

#include <math.h>
#include <string.h>

double ksi_value_number(const ks_value *value)
{
    if (value->type == KS_VALUE_STRING)
        return NAN;
    return value->type == KS_VALUE_REAL ? value->real : (double)value->integer;
}

bool ksi_value_equal(const ks_value *a, const ks_value *b)
{
    if (a->type == KS_VALUE_STRING || b->type == KS_VALUE_STRING)
        return a->type == b->type && strcmp(a->string, b->string) == 0;
    if (a->type == KS_VALUE_REAL || b->type == KS_VALUE_REAL)
        return ksi_value_number(a) == ksi_value_number(b);
    return a->integer == b->integer;
}

void ksi_value_print(ksi_text *text, const ks_value *value)
{
    switch (value->type) {
    case KS_VALUE_INTEGER:
        ksi_text_printf(text, "%lld", (long long)value->integer);
        break;
    case KS_VALUE_REAL:
        ksi_text_real(text, value->real);
        break;
    case KS_VALUE_BOOLEAN:
        ksi_text_printf(text, "%s", value->integer ? "true" : "false");
        break;
    case KS_VALUE_STRING:
        ksi_text_printf(text, "%s", value->string);
        break;
    }
}

json_t *ksi_value_to_json(const ks_value *value)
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

bool ksi_value_from_json(const json_t *json, ks_value *value)
{
    if (json_is_integer(json))
        *value = (ks_value)KSI_INTEGER(json_integer_value(json));
    else if (json_is_real(json))
        *value = (ks_value){.type = KS_VALUE_REAL, .real = json_real_value(json)};
    else if (json_is_boolean(json))
        *value = (ks_value)KSI_BOOLEAN(json_is_true(json));
    else if (json_is_string(json))
        *value = (ks_value)KSI_STRING(json_string_value(json));
    else
        return false;
    return true;
}

#include <string.h>

#include "expression/expression.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    json_t *values;
    if (ksi_expression_list(text, &values) == KS_OK)
        json_decref(values);
    free(text);
    return 0;
}

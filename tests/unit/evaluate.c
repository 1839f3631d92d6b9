/* For tests/python/test_expression.py: answers each line, a list expression, with its JSON. */
#include <stdio.h>
#include <stdlib.h>

#include "expression/expression.h"

int main(void)
{
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        json_t *values;
        if (ksi_expression_list(ksi_trim(line), &values) != KS_OK)
            values = json_string(ks_last_error());
        json_dumpf(values, stdout, JSON_ENCODE_ANY);
        putchar('\n');
        json_decref(values);
    }
    free(line);
    return 0;
}

/* The text of a results file. docs/results-file.md describes it. */
#pragma once

#include "results/stored_set.h"

/* `source` names the text in messages and in its records. `unknown`, unless NULL, gets the file's
 * own members that this build does not know, for ksi_results_file_print(). */
ks_status ksi_results_file_parse(const char *text, size_t size, const char *source,
                                 ksi_stored_set *records, char **unknown);

/* As ksi_results_file_parse(), but it reads no further than the first record. */
ks_status ksi_results_file_peek(const char *text, size_t size, const char *source,
                                ksi_stored_set *first);

void ksi_results_file_print(ksi_text *text, const ksi_stored_set *records, const char *unknown);

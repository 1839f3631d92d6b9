/* The library's values as tables for people and as JSON for programs. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "command.h"

/* Write lines of cells, separated by tabs, to the stream. Ending it prints them in columns. */
FILE *begin_table(void);
void end_table(FILE *table);

void print_problem(FILE *out, const ks_problem *problem);
void print_config(FILE *out, const ks_config *config);

/* Rows of a table: the time, if there is one; the signals and the bottleneck. */
void print_time(FILE *table, const ks_trial *trial);
void print_findings(FILE *table, const ks_trial *trial);

/* Each gives null for NULL or NaN. */
json_t *number_json(double number);
json_t *problem_json(const ks_problem *problem);
json_t *config_json(const ks_config *config);
json_t *trial_json(const ks_trial *trial);

/* As json_pack() and json_array_append_new(), but a failure ends the process. */
json_t *pack(const char *format, ...);
void push(json_t *array, json_t *item);

/* Prints it on one line, and frees it. */
void print_json(json_t *json);

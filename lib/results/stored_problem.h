/* The problem of a stored record: a JSON object that people and other tools spell in many ways. */
#pragma once

#include "model/family.h"

/* A copy with the sizes first. Those that `sizes` (an array, or NULL) names lead, in its order: a
 * tool that sorts keys would otherwise change what 512x128 means. NULL if out of memory. */
json_t *ksi_stored_problem_in_order(json_t *problem, const json_t *sizes);

/* As ksi_problem_from_json(), but also for the unnamed sizes of other tools. */
ks_status ksi_stored_problem_decode(const ks_family *family, json_t *json, ks_problem *problem);

/* The same text for every spelling of one problem. The order of its fields, the case of letters,
 * the name of a type and the form of a number never count. Given the family, which may be NULL,
 * neither does a default that is written out. */
ks_status ksi_stored_problem_key(const ks_family *family, json_t *problem, char **key);

/* The problem as the family writes it, and with every size and trait written out. If `family` is
 * NULL or has no such problem, each gives a new reference to `problem`. NULL if out of memory. */
json_t *ksi_stored_problem_as_usual(const ks_family *family, json_t *problem);
json_t *ksi_stored_problem_in_full(const ks_family *family, json_t *problem);

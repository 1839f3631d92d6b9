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

/* With every size and trait of the family written out. If there is no family, or it has no such
 * problem, this is `problem` itself, with a new reference. NULL if out of memory. */
json_t *ksi_stored_problem_in_full(const ks_family *family, json_t *problem);

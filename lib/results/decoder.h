/* Turns the JSON text of entries into one family's problems and configurations. */
#pragma once

#include "model/family.h"

typedef struct ksi_decoder ksi_decoder;

/* NULL if out of memory. */
ksi_decoder *ksi_decoder_create(const ks_family *family);
void ksi_decoder_destroy(ksi_decoder *decoder);

ks_status ksi_decode_problem(ksi_decoder *decoder, const char *json, ks_problem *problem);

/* Accepts exactly the family's parameters, with declared values. Thousands of records share far
 * fewer configurations, so `json` and a decoded `config` are remembered, and must stay. */
ks_status ksi_decode_config(ksi_decoder *decoder, const char *json, ks_config *config);

#pragma once

#include "model/family.h"

/* Makes `config` legal, if it is not, by changing as few parameters as possible, and those as
 * little as possible. It never changes the `fixed` ones, and changes the `preferred` ones last.
 * KS_ERROR_NOT_FOUND if no such configuration is legal. */
ks_status ksi_config_make_legal(const ks_device *, const ks_problem *, ksi_parameter_set fixed,
                                ksi_parameter_set preferred, ks_config *config);

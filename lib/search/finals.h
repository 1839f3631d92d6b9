/* The end of a problem's search. */
#pragma once

#include "search/run.h"

/* Races the turn's finalists, sets its winner, and adds the record. */
ks_status ksi_run_decide(ks_run *run);

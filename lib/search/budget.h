/* The limits of a run, and each problem's share of them. */
#pragma once

#include "search/run.h"

ks_status ksi_budget_read(const ks_budget *given, size_t problem_count, bool exhaustive,
                          ks_budget *budget);

/* Sets each queued task's fraction_due. */
void ksi_budget_weigh(ks_run *run);

/* Gives the turn that is beginning its share. */
void ksi_budget_share(ks_run *run);

/* When the turn must stop searching. */
double ksi_budget_deadline(const ks_run *run);

/* The limit that ends the turn now, or KS_STOP_RUNNING. */
ks_stop ksi_budget_check(const ks_run *run);

/* Whether the run may still spend seconds on what follows a search. */
bool ksi_budget_has_time(const ks_run *run);

/* Brings the seconds and the progress in the run's info up to date. */
void ksi_budget_account(ks_run *run);

/* Whether only seconds are limited, so that the selector may take the profiles that pay. */
bool ksi_budget_leaves_profiles_open(const ks_run *run);

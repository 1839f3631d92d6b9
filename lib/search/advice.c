/* Advice reports what this run's profiles show, and promises nothing of what was not tried. */
#include "search/advice.h"

#include <stdlib.h>

#include "base/ranking.h"
#include "model/config.h"
#include "search/regression.h"
#include "signals/units.h"

enum { MOST_FINDINGS = 3 };

static const double least_change = 0.05; /* of the logarithm of a time: less may be noise */
static const double least_share = 0.01;  /* keeps a logarithm away from zero */

/* What a trial's bottleneck is made of: a unit's busy time, or the time that none accounts for. */
typedef struct subject {
    const ksi_search *search;
    ks_trial *trial;
    ksi_unit unit;
    bool is_waiting;
} subject;

static bool find_subject(const ksi_search *search, subject *found)
{
    const ksi_attempt *best = NULL;
    for (size_t i = 0; i < search->attempt_count; i++)
        if (search->attempts[i].trial->bottleneck &&
            search->attempts[i].cost < (best ? best->cost : INFINITY))
            best = &search->attempts[i];
    double shares[KSI_UNIT_COUNT];
    if (!best || !ksi_unit_shares(best->trial, shares))
        return false;

    ks_bottleneck class = best->trial->bottleneck;
    *found = (subject){search, best->trial, ksi_busiest_unit(shares), .is_waiting = false};
    if (class == KS_BOTTLENECK_BANK_CONFLICTS)
        found->unit = KSI_UNIT_L1;
    else
        found->is_waiting = class != KS_BOTTLENECK_COMPUTE && class != KS_BOTTLENECK_BANDWIDTH;
    return true;
}

/* The logarithm of that time in any trial, or NaN if it has no profile. */
static double log_time(const subject *about, const ks_trial *trial)
{
    double shares[KSI_UNIT_COUNT];
    if (!ksi_unit_shares(trial, shares))
        return NAN;
    double share = about->is_waiting ? 1 - shares[ksi_busiest_unit(shares)] : shares[about->unit];
    return log((share < least_share ? least_share : share) * trial->time_us);
}

static void print_time(ksi_text *text, const subject *about)
{
    if (about->is_waiting)
        ksi_text_printf(text, "the time that no unit accounts for");
    else
        ksi_text_printf(text, "the busy time of %s", ksi_unit_name(about->unit));
}

static double percent(double log_ratio)
{
    return 100 * fabs(expm1(log_ratio));
}

/* The regression takes a size by its logarithm. For any other parameter, it compares the advised
 * trial's value with all the other values. */
static bool is_size(const ks_parameter *parameter)
{
    for (size_t i = 0; i < parameter->value_count; i++)
        if (!(ksi_value_number(&parameter->values[i]) > 0))
            return false;
    return parameter->value_count > 2;
}

/* Gives the number of profiles. */
static size_t find_effects(const subject *about, double *effects)
{
    const ks_family *family = about->trial->config.family;
    ksi_regression regression = {.term_count = family->parameter_count};
    for (size_t i = 0; i < about->search->attempt_count; i++) {
        const ks_trial *trial = about->search->attempts[i].trial;
        double values[KSI_MAX_PARAMETERS + 1];
        if (!isfinite(values[family->parameter_count] = log_time(about, trial)))
            continue;
        for (size_t p = 0; p < family->parameter_count; p++)
            values[p] = is_size(&family->parameters[p])
                            ? log2(ksi_value_number(ksi_config_value(&trial->config, p)))
                            : trial->config.index[p] == about->trial->config.index[p];
        ksi_regression_observe(&regression, values);
    }
    ksi_regression_solve(&regression, effects);
    return regression.count;
}

static void print_setting(ksi_text *text, const ks_config *config, size_t parameter)
{
    ksi_text_printf(text, "%s=", config->family->parameters[parameter].name);
    ksi_value_print(text, ksi_config_value(config, parameter));
}

static void print_effect(ksi_text *text, const ks_config *config, size_t p, double effect)
{
    const ks_parameter *parameter = &config->family->parameters[p];
    if (is_size(parameter)) {
        ksi_text_printf(text, "%s by %.0f%% with each doubling of %s", effect < 0 ? "fell" : "rose",
                        percent(effect), parameter->name);
        return;
    }
    ksi_text_printf(text, "was %.0f%% %s with ", percent(effect), effect < 0 ? "lower" : "higher");
    print_setting(text, config, p);
}

static void print_effects(ksi_text *text, const subject *about)
{
    double effects[KSI_MAX_PARAMETERS], keys[MOST_FINDINGS] = {0};
    size_t profiles = find_effects(about, effects), largest[MOST_FINDINGS], count = 0;
    for (size_t p = 0; p < about->trial->config.family->parameter_count; p++)
        if (fabs(effects[p]) >= least_change)
            KSI_RANK(largest, keys, count, MOST_FINDINGS, p, -fabs(effects[p]));
    if (count == 0)
        return;
    ksi_text_printf(text, "over %zu profiles, ", profiles);
    print_time(text, about);
    for (size_t i = 0; i < count; i++) {
        ksi_text_printf(text, "%s", i == 0 ? " " : i + 1 < count ? ", " : ", and ");
        print_effect(text, &about->trial->config, largest[i], effects[largest[i]]);
    }
}

static size_t count_differences(const ks_config *a, const ks_config *b)
{
    size_t count = 0;
    for (size_t p = 0; p < a->family->parameter_count; p++)
        count += a->index[p] != b->index[p];
    return count;
}

/* For too few profiles to tell parameters apart: the most similar one whose time clearly differs.
 * The more parameters differ, the larger a change has to be to say anything of them. */
static void print_comparison(ksi_text *text, const subject *about)
{
    const ks_config *own = &about->trial->config;
    const ks_trial *nearest = NULL;
    size_t profiles = 0, fewest = SIZE_MAX;
    double own_time = log_time(about, about->trial), largest_percent = 1;
    for (size_t i = 0; i < about->search->attempt_count; i++) {
        const ks_trial *trial = about->search->attempts[i].trial;
        double change = log_time(about, trial) - own_time;
        if (!isfinite(change))
            continue;
        profiles++;
        largest_percent = fmax(largest_percent, percent(change));
        size_t differences = count_differences(own, &trial->config);
        if (differences < fewest && fabs(change) >= least_change * (double)(1 + differences)) {
            nearest = trial;
            fewest = differences;
        }
    }
    if (profiles < 2)
        return;
    print_time(text, about);
    if (!nearest) {
        ksi_text_printf(text, " was within %.0f%% of this in all %zu profiles",
                        ceil(largest_percent), profiles);
        return;
    }
    double change = own_time - log_time(about, nearest);
    ksi_text_printf(text, " is %.0f%% %s than with", percent(change),
                    change < 0 ? "lower" : "higher");
    for (size_t p = 0, named = 0; p < own->family->parameter_count; p++) {
        if (own->index[p] == nearest->config.index[p])
            continue;
        ksi_text_printf(text, "%s", named++ ? "," : " ");
        print_setting(text, &nearest->config, p);
    }
}

static void print_hints(ksi_text *text, const ks_trial *trial)
{
    const ks_family *family = trial->config.family;
    for (size_t i = 0; i < family->hint_count; i++) {
        const ksi_hint *hint = &family->hints[i];
        if (hint->bottleneck == trial->bottleneck)
            ksi_text_printf(text, "%s%s %s", text->length ? ", or " : "the family suggests ",
                            hint->direction > 0   ? "raising"
                            : hint->direction < 0 ? "lowering"
                                                  : "changing",
                            family->parameters[hint->parameter].name);
    }
}

ks_status ksi_advise(const ksi_search *search, ks_trial **advised)
{
    *advised = NULL;
    subject about;
    if (!find_subject(search, &about))
        return KS_OK;
    ksi_text text = {0};
    print_effects(&text, &about);
    if (text.length == 0)
        print_comparison(&text, &about);
    if (text.length == 0)
        print_hints(&text, about.trial);
    if (text.length == 0 && !text.failed)
        return KS_OK;
    *advised = about.trial;
    return ksi_text_finish(&text, &about.trial->advice);
}

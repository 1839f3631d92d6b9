#include "search/summary.h"

#include <stdlib.h>

#include "model/config.h"
#include "search/run.h"

enum { MOST_CAUSES = 10, MOST_REFERENCES = 3, LINES_OF_AN_EXAMPLE = 4 };

typedef struct failure_group {
    const ks_trial *example;
    size_t count, position; /* of the example in the run */
} failure_group;

static int compare_causes(const ks_trial *a, const ks_trial *b)
{
    return a->outcome != b->outcome ? (int)a->outcome - (int)b->outcome
                                    : strcmp(ks_trial_cause(a), ks_trial_cause(b));
}

static int by_position(const failure_group *a, const failure_group *b)
{
    return (a->position > b->position) - (a->position < b->position);
}

static int by_cause(const void *a, const void *b)
{
    const failure_group *x = a, *y = b;
    int order = compare_causes(x->example, y->example);
    return order ? order : by_position(x, y);
}

static int by_importance(const void *a, const void *b)
{
    const failure_group *x = a, *y = b;
    int order = (y->example->outcome == KS_OUTCOME_COMPILE_FAILED) -
                (x->example->outcome == KS_OUTCOME_COMPILE_FAILED);
    order = order ? order : (x->count < y->count) - (x->count > y->count);
    return order ? order : by_position(x, y);
}

/* Merges groups of one failure each into a group for each cause, and gives how many there are. */
static size_t merge_alike(failure_group *groups, size_t count)
{
    qsort(groups, count, sizeof *groups, by_cause);
    size_t merged = 0;
    for (size_t i = 0; i < count; i++) {
        if (merged > 0 && compare_causes(groups[merged - 1].example, groups[i].example) == 0)
            groups[merged - 1].count++;
        else
            groups[merged++] = groups[i];
    }
    qsort(groups, merged, sizeof *groups, by_importance);
    return merged;
}

static void print_group(ksi_text *text, const failure_group *group)
{
    ksi_text_printf(text, "  %zu %s%s", group->count, ks_outcome_name(group->example->outcome),
                    group->count > 1 ? ", such as " : ": ");
    ksi_config_print(text, &group->example->config);
    const char *line = ks_trial_failure(group->example);
    for (int i = 0; i < LINES_OF_AN_EXAMPLE && *line && *line != '\n'; i++) {
        int length = (int)strcspn(line, "\n");
        ksi_text_printf(text, "\n      %.*s", length, line);
        line += length + (line[length] == '\n');
    }
    ksi_text_printf(text, "\n");
}

void ksi_print_failures(ksi_text *text, const ks_trial *const *trials, size_t count)
{
    failure_group *groups = calloc(count + 1, sizeof *groups);
    text->failed |= !groups;
    if (!groups)
        return;
    size_t failures = 0;
    for (size_t i = 0; i < count; i++)
        if (trials[i]->outcome != KS_OUTCOME_OK)
            groups[failures++] = (failure_group){trials[i], 1, i};
    size_t causes = merge_alike(groups, failures);
    for (size_t i = 0; i < causes && i < MOST_CAUSES; i++)
        print_group(text, &groups[i]);
    if (causes > MOST_CAUSES)
        ksi_text_printf(text, "  and %zu rarer causes\n", causes - MOST_CAUSES);
    free(groups);
}

static void print_references(ksi_text *text, const ks_trial *const *trials, size_t count)
{
    const char *named[MOST_REFERENCES + 1];
    size_t found = 0;
    bool only_itself = false;
    for (size_t i = 0; i < count && found <= MOST_REFERENCES; i++) {
        only_itself |= trials[i]->reference == KS_REFERENCE_ITSELF;
        if (!trials[i]->reference || trials[i]->reference == KS_REFERENCE_ITSELF)
            continue;
        size_t place = 0;
        while (place < found && strcmp(named[place], ks_trial_reference_text(trials[i])) != 0)
            place++;
        if (place == found)
            named[found++] = ks_trial_reference_text(trials[i]);
    }
    for (size_t i = 0; i < found; i++)
        ksi_text_printf(text, "%s%s", i ? "; " : "Outputs were checked against ",
                        i < MOST_REFERENCES ? named[i] : "and others");
    if (found > 0)
        ksi_text_printf(text, ".\n");
    else if (only_itself)
        ksi_text_printf(text, "Nothing was verified: all that ran was the reference itself.\n");
}

void ksi_warn_of_disagreement(const ks_trial *const *trials, size_t count)
{
    const ks_trial *example = NULL;
    size_t compared = 0, disagreeing = 0;
    for (size_t i = 0; i < count; i++) {
        if (trials[i]->reference != KS_REFERENCE_CONFIG)
            continue;
        compared++;
        if (trials[i]->outcome == KS_OUTCOME_WRONG && disagreeing++ == 0)
            example = trials[i];
    }
    if (example)
        ksi_log(KS_LOG_WARNING,
                "%s: %zu of %zu candidates disagree with %s, which may itself be the wrong one. To "
                "be sure, give the right answer or a reference kernel; if a parameter changes the "
                "answer, name it in depends_on",
                example->problem.family->name, disagreeing, compared,
                ks_trial_reference_text(example));
}

ks_status ks_run_summary(const ks_run *run, char **text)
{
    KSI_REQUIRE_OUT(text);
    KSI_REQUIRE(run);
    ksi_text lines = {0};
    print_references(&lines, run->trials, run->trial_count);
    if (run->info.failures > 0)
        ksi_text_printf(&lines, "%lld of %zu candidates failed:\n", (long long)run->info.failures,
                        run->trial_count);
    ksi_print_failures(&lines, run->trials, run->trial_count);
    return ksi_text_finish(&lines, text);
}

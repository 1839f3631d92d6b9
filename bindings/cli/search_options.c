#include "search_options.h"

#include <string.h>

ks_tune_options begin_search(search *settings)
{
    if (strcmp(settings->strategy, "selector") == 0) {
        must(ks_selector_create(&settings->selector_options, &settings->selector));
        for (size_t i = 0; i < settings->priors.count; i++)
            must(ks_selector_add_prior(settings->selector, settings->priors.items[i]));
    } else {
        if (ks_baseline_create(settings->strategy, &settings->baseline) != KS_OK)
            misuse("%s, or the default strategy: selector", ks_last_error());
        if (settings->priors.count > 0)
            note("only the selector learns from --prior; %s does not", settings->strategy);
    }
    return (ks_tune_options){
        KS_TUNE_OPTIONS_INIT,
        .selector = settings->selector,
        .baseline = settings->baseline,
        .budget = &settings->budget,
        .seed = (uint64_t)settings->seed,
    };
}

void end_search(search *settings)
{
    ks_selector_release(settings->selector);
    ks_baseline_release(settings->baseline);
}

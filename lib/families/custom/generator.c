/* Asks a family's generator about each problem and configuration once. */
#include <search.h>
#include <stdlib.h>

#include "families/custom/family.h"

ks_status ksi_custom_call_generator(const ks_problem *problem, const ks_config *config,
                                    ks_kernel_instance *instance)
{
    const ksi_custom_family *custom = ksi_custom(problem->family);
    ksi_datum variables[KSI_SLOT_SIGNALS];
    ksi_custom_bind(problem, config, variables);
    *instance = (ks_kernel_instance){.entry = custom->program.entry};
    KSI_TRY(ksi_custom_evaluate_geometry(custom, variables, instance));

    const ksi_callbacks *callbacks = &custom->callbacks;
    ks_status status = callbacks->generate(callbacks->generate_user, problem, config, instance);
    if (status != KS_OK)
        return ksi_fail(KS_ERROR_COMPILE, "the generator gave \"%s\"", ks_status_name(status));
    if (!instance->entry || strpbrk(instance->entry, "\r\n"))
        return ksi_fail(KS_ERROR_COMPILE, "the generator must give an entry of one line");
    return KS_OK;
}

static int compare(const void *a, const void *b)
{
    const ksi_generated *x = a, *y = b;
    int order = memcmp(&x->config, &y->config, sizeof x->config);
    return order ? order : memcmp(&x->problem, &y->problem, sizeof x->problem);
}

static void release(void *generated)
{
    free(((ksi_generated *)generated)->program.text);
    free(generated);
}

static ks_status write_program(const ksi_custom_family *custom, const char *source,
                               ksi_generated *generated)
{
    ksi_source_text text = ksi_custom_source_text(custom);
    if (!source)
        return ksi_write_program(&custom->family, text.code, &custom->source, &generated->program);
    text.code = source;
    ksi_source_stamp stamp = {0};
    ks_status status = ksi_source_stamp_take(&text, &stamp);
    generated->source_hash = stamp.hash;
    if (status == KS_OK)
        status = ksi_write_program(&custom->family, source, &stamp, &generated->program);
    ksi_source_stamp_clear(&stamp);
    return status;
}

static ks_status create(const ksi_generated *key, ksi_generated **generated)
{
    ks_kernel_instance given;
    KSI_TRY(ksi_custom_call_generator(&key->problem, &key->config, &given));
    size_t entry_bytes = strlen(given.entry) + 1;
    ksi_generated *made = *generated = malloc(sizeof *made + entry_bytes);
    if (!made)
        return ksi_out_of_memory();
    *made = (ksi_generated){.problem = key->problem, .config = key->config, .instance = given};
    made->instance.source = NULL;
    made->instance.entry = made->program.entry = memcpy(made->entry, given.entry, entry_bytes);

    ks_status status = write_program(ksi_custom(key->problem.family), given.source, made);
    if (status != KS_OK)
        release(made);
    return status;
}

/* Gives the tree's answer for the key of `generated`, or NULL. With `adds`, that may be itself. */
static const ksi_generated *look_up(ksi_custom_memory *memory, const ksi_generated *generated,
                                    bool adds)
{
    pthread_mutex_lock(&memory->lock);
    const ksi_generated **node = adds ? tsearch(generated, &memory->generated, compare)
                                      : tfind(generated, &memory->generated, compare);
    const ksi_generated *found = node ? *node : NULL;
    pthread_mutex_unlock(&memory->lock);
    return found;
}

ks_status ksi_custom_generate(const ks_problem *problem, const ks_config *config,
                              const ksi_generated **generated)
{
    ksi_custom_memory *memory = ksi_custom(problem->family)->memory;
    const ksi_generated key = {.problem = *problem, .config = *config};
    *generated = look_up(memory, &key, false);
    if (*generated)
        return KS_OK;

    /* The generator is called without the lock, so another thread may get there first. */
    ksi_generated *made;
    KSI_TRY(create(&key, &made));
    *generated = look_up(memory, made, true);
    if (*generated != made)
        release(made);
    return *generated ? KS_OK : ksi_out_of_memory();
}

void ksi_custom_forget_generated(ksi_custom_memory *memory)
{
    tdestroy(memory->generated, release);
    memory->generated = NULL;
}

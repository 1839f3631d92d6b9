/* The operations of a family made of kernels. Each unpacks the problem and the configuration, and
 * asks the kernel that the configuration names. */
#include "base/embedded.h"
#include "model/kernel_family.h"
#include "model/shortlist.h"
#include "model/vendor.h"

static void unpack_problem(const ks_problem *problem, ksi_shape *shape)
{
    ksi_kernel_family_of(problem->family)->spec->shape_of(problem, shape);
}

static inline void unpack(const ksi_family_kernel *member, const ks_config *config,
                          ksi_settings *settings)
{
    const ksi_binding *end = member->bindings + member->binding_count;
    for (const ksi_binding *binding = member->bindings; binding < end; binding++) {
        int value = binding->field_value[config->index[binding->parameter]];
        if (binding->is_bool)
            settings->bytes[binding->offset] = (unsigned char)value;
        else
            memcpy(settings->bytes + binding->offset, &value, sizeof value);
    }
}

void ksi_kernel_settings(const ks_config *config, ksi_settings *settings)
{
    unpack(ksi_kernel_of(config), config, settings);
}

/* False if a setting has a value that the kernel does not declare. */
static bool pack(const ksi_family_kernel *member, const void *settings, ks_config *config)
{
    *config = member->defaults;
    const ksi_binding *end = member->bindings + member->binding_count;
    for (const ksi_binding *binding = member->bindings; binding < end; binding++) {
        const unsigned char *field = (const unsigned char *)settings + binding->offset;
        int value = *field;
        if (!binding->is_bool)
            memcpy(&value, field, sizeof value);
        uint64_t left = member->accepted[binding->parameter];
        while (left && binding->field_value[__builtin_ctzll(left)] != value)
            left &= left - 1;
        if (!left)
            return false;
        config->index[binding->parameter] = (uint16_t)__builtin_ctzll(left);
    }
    return true;
}

/* What a kernel's functions take. */
typedef struct unpacked {
    const ksi_kernel_spec *kernel;
    ksi_shape shape;
    ksi_settings settings;
} unpacked;

static void unpack_both(const ks_problem *problem, const ks_config *config, unpacked *both)
{
    const ksi_family_kernel *member = ksi_kernel_of(config);
    both->kernel = member->spec;
    unpack_problem(problem, &both->shape);
    unpack(member, config, &both->settings);
}

static const char *why_not_problem(const ks_device *device, const ksi_kernel_spec *kernel,
                                   const ksi_shape *shape)
{
    if (device->info.capability == 0)
        return "the library does not know this GPU; name a like one, such as H100, A100 or L4";
    return kernel->why_not_problem ? kernel->why_not_problem(&device->info, shape) : NULL;
}

static const char *why_illegal(const ks_device *device, const ks_problem *problem,
                               const ks_config *config)
{
    unpacked u;
    unpack_both(problem, config, &u);
    const char *reason = why_not_problem(device, u.kernel, &u.shape);
    if (reason)
        return reason;
    const ksi_family_kernel *member = ksi_kernel_of(config);
    for (size_t i = 0; i < config->family->parameter_count; i++)
        if (!(member->accepted[i] >> config->index[i] & 1))
            return member->refusals[i];
    return u.kernel->why_illegal(&device->info, &u.shape, &u.settings);
}

/* Gives the kernel's parameters from `first` to before `end` their first values. */
static void rewind_parameters(const ksi_family_kernel *member, size_t first, size_t end,
                              ks_config *config)
{
    for (size_t i = first; i < end; i++) {
        size_t parameter = member->bindings[i].parameter;
        config->index[parameter] = (uint16_t)__builtin_ctzll(member->accepted[parameter]);
    }
}

/* Steps them like an odometer. False once it has come round. */
static bool advance(const ksi_family_kernel *member, size_t first, size_t end, ks_config *config)
{
    for (size_t i = end; i-- > first;) {
        size_t parameter = member->bindings[i].parameter;
        uint64_t later = member->accepted[parameter] & ~UINT64_C(1) << config->index[parameter];
        if (later) {
            config->index[parameter] = (uint16_t)__builtin_ctzll(later);
            return true;
        }
        rewind_parameters(member, i, i + 1, config);
    }
    return false;
}

static bool is_legal(const ks_device *device, const ksi_family_kernel *member,
                     const ksi_shape *shape, const ks_config *config)
{
    ksi_settings settings;
    unpack(member, config, &settings);
    return !member->spec->why_illegal(&device->info, shape, &settings);
}

/* Few tiles are legal, so only they get the other parameters tried. */
static ks_status enumerate_kernel(const ks_device *device, const ksi_family_kernel *member,
                                  const ksi_shape *shape, ksi_visit_fn *visit, void *user)
{
    size_t in_tile = member->spec->tile_parameter_count, all = member->binding_count;
    ks_config tile = member->defaults;
    rewind_parameters(member, 0, in_tile, &tile);
    do {
        if (in_tile > 0 && !is_legal(device, member, shape, &tile))
            continue;
        ks_config config = tile;
        rewind_parameters(member, in_tile, all, &config);
        do {
            if (is_legal(device, member, shape, &config))
                KSI_TRY(visit(user, &config));
        } while (advance(member, in_tile, all, &config));
    } while (advance(member, 0, in_tile, &tile));
    return KS_OK;
}

static ks_status enumerate(const ks_device *device, const ks_problem *problem, ksi_visit_fn *visit,
                           void *user)
{
    const ksi_family_kernel *members = ksi_kernel_family_of(problem->family)->members;
    ksi_shape shape;
    unpack_problem(problem, &shape);
    for (size_t i = 0; i < problem->family->kernel_count; i++)
        if (!why_not_problem(device, members[i].spec, &shape))
            KSI_TRY(enumerate_kernel(device, &members[i], &shape, visit, user));
    return KS_OK;
}

static bool has_legal_default(const ks_device *device, const ksi_family_kernel *member,
                              const ksi_shape *shape, ks_config *config)
{
    *config = member->defaults;
    if (why_not_problem(device, member->spec, shape))
        return false;
    ksi_settings settings;
    unpack(member, config, &settings);
    if (member->spec->default_settings)
        member->spec->default_settings(&device->info, shape, &settings);
    return pack(member, &settings, config) && is_legal(device, member, shape, config);
}

static void default_config(const ks_device *device, const ks_problem *problem, ks_config *config)
{
    const ksi_family_kernel *members = ksi_kernel_family_of(problem->family)->members;
    ksi_shape shape;
    unpack_problem(problem, &shape);
    for (size_t i = 0; i < problem->family->kernel_count; i++)
        if (!members[i].spec->is_vendor_library &&
            has_legal_default(device, &members[i], &shape, config))
            return;
}

typedef struct recipient {
    const ksi_family_kernel *member;
    ksi_suggestion_fn *take;
    void *user;
} recipient;

static void pass_on(void *user, const void *settings)
{
    const recipient *to = user;
    ks_config config;
    if (pack(to->member, settings, &config))
        to->take(to->user, &config);
}

static void ask_for_suggestions(const ks_device *device, const ksi_shape *shape, recipient *to)
{
    const ksi_kernel_spec *kernel = to->member->spec;
    if (why_not_problem(device, kernel, shape))
        return;
    ksi_shortlist list = {kernel, &device->info, shape, pass_on, .user = to};
    kernel->suggest(&device->info, shape, &list);
    ksi_shortlist_finish(&list);
}

static void suggest(const ks_device *device, const ks_problem *problem, ksi_suggestion_fn *take,
                    void *user)
{
    const ksi_family_kernel *members = ksi_kernel_family_of(problem->family)->members;
    ksi_shape shape;
    unpack_problem(problem, &shape);
    for (size_t i = 0; i < problem->family->kernel_count; i++)
        if (!members[i].spec->is_vendor_library)
            ask_for_suggestions(device, &shape, &(recipient){&members[i], take, user});
}

static void append_vendors(void *user, const ks_config *config)
{
    ksi_vendor_configs *list = user;
    if (list->count < KSI_MAX_VENDOR_CONFIGS)
        list->items[list->count++] = *config;
}

void ksi_vendor_configs_list(const ks_device *device, const ks_problem *problem,
                             ksi_vendor_configs *list)
{
    list->count = 0;
    for (size_t i = 0; i < problem->family->kernel_count; i++) {
        const ksi_family_kernel *member = &ksi_kernel_family_of(problem->family)->members[i];
        if (!member->spec->is_vendor_library)
            continue;
        ksi_shape shape;
        unpack_problem(problem, &shape);
        ask_for_suggestions(device, &shape, &(recipient){member, append_vendors, list});
    }
}

static double estimate_us(const ks_device *device, const ks_problem *problem,
                          const ks_config *config)
{
    unpacked u;
    unpack_both(problem, config, &u);
    return ksi_corrected_estimate_us(u.kernel->model, &device->info, &u.shape, &u.settings);
}

static size_t workspace_bytes(const ks_device *device, const ks_problem *problem,
                              const ks_config *config)
{
    unpacked u;
    unpack_both(problem, config, &u);
    return u.kernel->workspace_bytes
               ? u.kernel->workspace_bytes(&device->info, &u.shape, &u.settings)
               : 0;
}

void ksi_build_begin(ksi_build *build, const char *source, const char *entry)
{
    const ksi_embedded_file *file = ksi_embedded(source);
    build->name = file->name;
    build->source = file->text;
    build->source_hash = file->hash;
    build->entries[0] = entry;
}

static ks_status describe_build(const ks_device *device, const ks_problem *problem,
                                const ks_config *config, ksi_build *build)
{
    unpacked u;
    unpack_both(problem, config, &u);
    if (u.kernel->source)
        ksi_build_begin(build, u.kernel->source, u.kernel->entry);
    u.kernel->build(&device->info, &u.shape, &u.settings, build);
    return build->options.failed ? ksi_out_of_memory() : KS_OK;
}

void ksi_kernel_describe_launch(const ks_device *device, const void *shape, const ks_config *config,
                                const void *operands, void *workspace, ksi_launch *launch)
{
    const ksi_family_kernel *member = ksi_kernel_of(config);
    ksi_settings settings;
    unpack(member, config, &settings);
    launch->arguments = NULL;
    launch->step_count = launch->map_count = 0;
    member->spec->launch(&device->info, shape, &settings, operands, workspace, launch);
}

void ksi_kernel_ops_fill(ksi_family_ops *ops, bool any_needs_workspace)
{
    ops->enumerate = enumerate;
    ops->suggest = suggest;
    ops->default_config = default_config;
    ops->why_illegal = why_illegal;
    ops->estimate_us = estimate_us;
    ops->workspace_bytes = any_needs_workspace ? workspace_bytes : NULL;
    ops->build = describe_build;
}

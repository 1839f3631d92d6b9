/* Checks the described arguments against the types that the compiled kernel takes. */
#include <stdio.h>
#include <stdlib.h>

#include "families/custom/family.h"

/* As kernels/signature.cuh encodes it. A lane is the type itself, or one member of a vector. */
typedef struct taken_type {
    enum { OTHER, REAL, INTEGER } category; /* of a lane */
    bool is_pointer;                        /* the rest is then about what it points to */
    size_t lane_bytes, bytes;
} taken_type;

/* Reads the next "Ly123E" of a mangled list of numbers. The name ends in a NUL within the cubin. */
static bool read_type(const char **name, taken_type *type)
{
    if (strncmp(*name, "Ly", 2) != 0)
        return false;
    char *end;
    uint64_t code = strtoull(*name + 2, &end, 10);
    *name = end + (*end == 'E');
    *type = (taken_type){code & 0xf, code >> 4 & 1, code >> 8 & 0xffffff, code >> 32};
    return true;
}

static bool is_plain_number(const taken_type *type)
{
    return type->category != OTHER && type->lane_bytes == type->bytes;
}

static bool is_same_number(ks_dtype dtype, const taken_type *type)
{
    return ksi_dtype_size(dtype) == type->bytes &&
           ksi_dtype_is_real(dtype) == (type->category == REAL);
}

static bool suits_array(const ksi_custom_argument *argument, const taken_type *type)
{
    size_t size = ksi_dtype_size(argument->dtype);
    bool is_real = ksi_dtype_is_real(argument->dtype);
    if (!type->is_pointer)
        return false;
    if (type->bytes <= 1) /* void * and char * point to anything */
        return true;
    if (argument->fields)
        return is_plain_number(type) || argument->struct_bytes == type->bytes;
    if (is_plain_number(type)) /* C has no 16-bit float, so kernels often take those as shorts */
        return is_same_number(argument->dtype, type) || (size == 2 && type->bytes == 2);
    bool has_real_lanes = type->lane_bytes < type->bytes && type->category != INTEGER;
    return type->bytes % size == 0 && !(is_real && has_real_lanes && type->lane_bytes != size);
}

static size_t scalar_bytes(const ksi_custom_argument *argument)
{
    return ksi_dtype_size(argument->dtype) * (size_t)(argument->data ? argument->data_count : 1);
}

static bool suits_scalar(const ksi_custom_argument *argument, const taken_type *type)
{
    if (type->is_pointer) /* an address, such as 0 */
        return argument->dtype == KS_U64 || argument->dtype == KS_I64;
    return scalar_bytes(argument) == type->bytes &&
           (!is_plain_number(type) || is_same_number(argument->dtype, type));
}

static void describe_mismatch(const ks_family *family, const ksi_custom_argument *argument,
                              const taken_type *type)
{
    char given[64], taken[64];
    if (argument->fields)
        snprintf(given, sizeof given, "%zu-byte structs", argument->struct_bytes);
    else
        snprintf(given, sizeof given, "%s", ks_dtype_name(argument->dtype));
    if (!is_plain_number(type))
        snprintf(taken, sizeof taken, "a type of %zu bytes", type->bytes);
    else if (type->category == REAL)
        snprintf(taken, sizeof taken, "%s", type->bytes == 4 ? "a float" : "a double");
    else
        snprintf(taken, sizeof taken, "an integer of %zu bits", 8 * type->bytes);
    ksi_set_message("%s: the argument %s is %s of %s, but the kernel takes %s%s", family->name,
                    argument->name, argument->kind == KS_ARGUMENT_SCALAR ? "a scalar" : "an array",
                    given, type->is_pointer ? "a pointer to " : "", taken);
}

/* A mismatch may be meant, so it is only a warning, unless the launch would read past a scalar. */
static ks_status check_argument(const ksi_custom_family *custom, size_t index,
                                const taken_type *type)
{
    const ksi_custom_argument *argument = &custom->arguments[index];
    bool is_scalar = argument->kind == KS_ARGUMENT_SCALAR;
    if (is_scalar ? suits_scalar(argument, type) : suits_array(argument, type))
        return KS_OK;
    describe_mismatch(&custom->family, argument, type);
    if (!type->is_pointer && type->bytes > sizeof(uint64_t) &&
        (!is_scalar || type->bytes > scalar_bytes(argument)))
        return KS_ERROR_ARGUMENT;
    if (ksi_is_first_warning(&custom->memory->warned_arguments, index))
        ksi_log(KS_LOG_WARNING, "%s", ks_last_error());
    return KS_OK;
}

ks_status ksi_custom_check_signature(const ks_family *family, const void *cubin, size_t size)
{
    static const char start[] = "ks_signatureI8ks_codesIJ";
    const char *name = memmem(cubin, size, start, strlen(start));
    if (!name)
        return KS_OK;
    name += strlen(start);

    const ksi_custom_family *custom = ksi_custom(family);
    taken_type type;
    for (size_t i = 0; i < custom->described_argument_count; i++)
        if (custom->arguments[i].kind != KS_ARGUMENT_CONSTANT && read_type(&name, &type))
            KSI_TRY(check_argument(custom, i, &type));
    return KS_OK;
}

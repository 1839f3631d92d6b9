#include "base/sized.h"

#include <string.h>

/* Far past any real struct, so a larger size is uninitialized memory. */
enum { LARGEST_STRUCT = 4096 };

static ks_status read_size(const void *theirs, size_t *size)
{
    memcpy(size, theirs, sizeof *size);
    if (*size < sizeof *size || *size > LARGEST_STRUCT || *size % sizeof *size != 0)
        return ksi_fail(KS_ERROR_ARGUMENT,
                        "struct_size is %zu: start the struct with its _INIT macro", *size);
    return KS_OK;
}

ks_status ksi_read_sized(void *ours, size_t our_size, const void *theirs)
{
    size_t size = 0;
    if (theirs)
        KSI_TRY(read_size(theirs, &size));
    for (size_t i = our_size; i < size; i++)
        if (((const unsigned char *)theirs)[i] != 0)
            return ksi_fail(KS_ERROR_UNSUPPORTED,
                            "the struct sets a field that version %s lacks: upgrade the library",
                            ks_version());

    if (size < our_size)
        memset((char *)ours + size, 0, our_size - size);
    if (theirs)
        memcpy(ours, theirs, size < our_size ? size : our_size);
    memcpy(ours, &our_size, sizeof our_size);
    return KS_OK;
}

ks_status ksi_write_sized(void *theirs, const void *ours, size_t our_size)
{
    size_t size;
    KSI_TRY(read_size(theirs, &size));
    memset(theirs, 0, size);
    memcpy(theirs, ours, size < our_size ? size : our_size);
    memcpy(theirs, &size, sizeof size);
    return KS_OK;
}

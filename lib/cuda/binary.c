#include "cuda/binary.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

ks_status ksi_binary_copy(const ksi_binary *model, ksi_binary **binary)
{
    size_t size = sizeof *model + model->size;
    for (size_t i = 0; i < KSI_MAX_STEPS && model->entries[i]; i++)
        size += strlen(model->entries[i]) + 1;
    ksi_binary *copy = *binary = malloc(size);
    if (!copy)
        return ksi_out_of_memory();

    *copy = *model;
    copy->image = copy + 1;
    char *end = mempcpy(copy + 1, model->image, model->size);
    for (size_t i = 0; i < KSI_MAX_STEPS && model->entries[i]; i++) {
        copy->entries[i] = end;
        end = stpcpy(end, model->entries[i]) + 1;
    }
    return KS_OK;
}

size_t ksi_binary_code_bytes(const ksi_binary *binary)
{
    const Elf64_Ehdr *header = binary->image;
    const Elf64_Shdr *sections = (const void *)((const char *)binary->image + header->e_shoff);
    size_t bytes = 0;
    for (size_t i = 0; i < header->e_shnum; i++)
        bytes += sections[i].sh_flags & SHF_EXECINSTR ? sections[i].sh_size : 0;
    return bytes;
}

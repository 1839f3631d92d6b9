/* One compile with NVRTC, and the facts about the binary that it reports. */
#include <elf.h>
#include <stdlib.h>

#include "base/embedded.h"
#include "base/exit.h"
#include "base/numbers.h"
#include "cuda/binary.h"
#include "cuda/nvrtc_library.h"

/* That of the compile on this thread. */
static _Thread_local const ksi_nvrtc *nvrtc;

static ks_status check(nvrtcResult result)
{
    if (result == NVRTC_SUCCESS)
        return KS_OK;
    if (result == NVRTC_ERROR_OUT_OF_MEMORY)
        return ksi_out_of_memory();
    return ksi_fail(KS_ERROR_COMPILE, "%s", nvrtc->GetErrorString(result));
}

int32_t ksi_nvrtc_version(int32_t capability)
{
    const ksi_nvrtc *chosen;
    if (ksi_nvrtc_enter(capability, &chosen) != KS_OK)
        return 0;
    ksi_nvrtc_leave();
    return chosen->version;
}

static bool has_option(const ksi_build *build, const char *prefix)
{
    for (const char *line = build->options.data; line && *line; line = strchrnul(line, '\n')) {
        line += *line == '\n';
        if (strncmp(line, prefix, strlen(prefix)) == 0)
            return true;
    }
    return false;
}

static bool names_architecture(const ksi_build *build)
{
    return has_option(build, "-arch") || has_option(build, "--gpu-architecture");
}

static ks_status create_program(const ksi_build *build, nvrtcProgram *program)
{
    size_t most = ksi_embedded_file_count + (size_t)__builtin_popcountll(build->header_set);
    const char **names = calloc(2 * most, sizeof *names);
    if (!names)
        return ksi_out_of_memory();
    const char **texts = names + most;

    /* Headers in memory come first, so ours would hide a user's own common.cuh. */
    bool own_headers = has_option(build, "-I") || has_option(build, "--include-path");
    int count = 0;
    for (size_t i = 0; !own_headers && i < ksi_embedded_file_count; i++) {
        if (!strstr(ksi_embedded_files[i].name, ".json")) {
            names[count] = ksi_embedded_files[i].name;
            texts[count++] = ksi_embedded_files[i].text;
        }
    }
    for (uint64_t set = build->header_set; set; set &= set - 1) {
        names[count] = build->headers[__builtin_ctzll(set)].name;
        texts[count++] = build->headers[__builtin_ctzll(set)].text;
    }
    ks_status status =
        check(nvrtc->CreateProgram(program, build->source, build->name, count, texts, names));
    free(names);
    return status;
}

/* One to a line. */
static ks_status list_options(const ksi_build *build, int32_t capability, char **lines)
{
    ksi_text text = {0};
    ksi_text_printf(&text, "%s\n--ptxas-options=-v\n",
                    build->options.data ? build->options.data : "");
    if (!names_architecture(build))
        ksi_text_printf(&text, "-arch=sm_%d%s\n", capability,
                        build->architecture_specific ? "a" : "");
    ksi_text_printf(&text, "%s", nvrtc->include_options);

    /* NVRTC's own cache would initialize the driver, and answer without ptxas's log. */
    if (nvrtc->version >= 12090 && !has_option(build, "--no-cache"))
        ksi_text_printf(&text, "--no-cache\n");
    return ksi_text_finish(&text, lines);
}

static ks_status run_compiler(nvrtcProgram program, char *lines, nvrtcResult *result)
{
    const char **options = calloc(strlen(lines) / 2 + 1, sizeof *options);
    if (!options)
        return ksi_out_of_memory();
    int count = 0;
    for (char *line; (line = strsep(&lines, "\n"));)
        if (*line)
            options[count++] = line;
    *result = nvrtc->CompileProgram(program, count, options);
    free(options);
    return KS_OK;
}

static ks_status read_log(nvrtcProgram program, char **log)
{
    size_t size;
    KSI_TRY(check(nvrtc->GetProgramLogSize(program, &size)));
    *log = calloc(1, size + 1);
    KSI_TRY(*log ? check(nvrtc->GetProgramLog(program, *log)) : ksi_out_of_memory());

    /* ptxas's errors follow a NUL. */
    for (size_t i = 0; i + 1 < size; i++)
        if ((*log)[i] == '\0')
            (*log)[i] = '\n';
    return KS_OK;
}

/* The number before `unit` in a line such as "Used 40 registers, 1024 bytes smem", or 0. */
static int32_t number_before(const char *line, const char *unit)
{
    const char *digits = strstr(line, unit);
    if (!digits)
        return 0;
    while (digits > line && digits[-1] >= '0' && digits[-1] <= '9')
        digits--;
    return (int32_t)strtol(digits, NULL, 10);
}

/* Takes the main kernel's facts from ptxas's report, and passes on the rest of the log. */
static void digest_log(char *log, const char *name, ksi_binary *binary)
{
    static const char heading[] = "Function properties for ";
    bool in_main_kernel = false;
    for (char *line; (line = strsep(&log, "\n"));) {
        const char *function = strstr(line, heading);
        if (function) {
            in_main_kernel = strcmp(function + strlen(heading), binary->entries[0]) == 0;
        } else if (strstr(line, "Potential Performance Loss") || strstr(line, "setmaxnreg") ||
                   (strncmp(line, "ptxas", 5) == 0 && strstr(line, "warning"))) {
            ksi_log(KS_LOG_WARNING, "%s: %s", name, line);
        } else if (in_main_kernel && strstr(line, " bytes spill stores")) {
            binary->spill_bytes = number_before(line, " bytes spill stores");
        } else if (in_main_kernel && strstr(line, ": Used ")) {
            binary->registers = number_before(line, " registers");
            binary->static_shared_bytes = number_before(line, " bytes smem");
        } else if (*line && strncmp(line, "ptxas", 5) != 0) {
            ksi_log(KS_LOG_INFO, "%s", line);
        }
    }
}

/* From a declaration such as ".entry scale(.param .u64 x, .param .u32 n)". */
static int32_t count_arguments(const char *ptx, const char *entry)
{
    static const char keyword[] = ".entry ";
    size_t length = strlen(entry);
    while ((ptx = strstr(ptx, keyword))) {
        ptx += strlen(keyword);
        if (strncmp(ptx, entry, length) != 0 || ptx[length] != '(')
            continue;
        int32_t count = 0;
        for (const char *end = strchrnul(ptx, ')');
             (ptx = strstr(ptx + 1, ".param ")) && ptx < end;)
            count++;
        return count;
    }
    return -1;
}

static ks_status read_argument_count(nvrtcProgram program, ksi_binary *binary)
{
    size_t size;
    KSI_TRY(check(nvrtc->GetPTXSize(program, &size)));
    char *ptx = calloc(1, size + 1);
    if (!ptx)
        return ksi_out_of_memory();
    ks_status status = check(nvrtc->GetPTX(program, ptx));
    binary->argument_count = count_arguments(ptx, binary->entries[0]);
    free(ptx);
    return status;
}

/* Of the sections that reach the GPU. The others hold line numbers and the names of temporaries. */
static uint64_t hash_code(const ksi_binary *binary)
{
    const char *image = binary->image;
    const Elf64_Ehdr *header = binary->image;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);
    uint64_t hash = ksi_hash(KSI_HASH_START, &binary->registers, sizeof binary->registers);
    for (size_t i = 0; i < KSI_MAX_STEPS && binary->entries[i]; i++)
        hash = ksi_hash_string(hash, binary->entries[i]);
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        if (!(section->sh_flags & SHF_ALLOC))
            continue;
        hash = ksi_hash(hash, &section->sh_size, sizeof section->sh_size);
        if (section->sh_type == SHT_PROGBITS)
            hash = ksi_hash(hash, image + section->sh_offset, section->sh_size);
    }
    return hash;
}

static ks_status take_binary(nvrtcProgram program, const ksi_build *build, char *log,
                             ksi_binary **binary)
{
    ksi_binary model = {.nvrtc_version = nvrtc->version};
    for (size_t i = 0; i < KSI_MAX_STEPS && build->entries[i]; i++)
        KSI_TRY(check(nvrtc->GetLoweredName(program, build->entries[i], &model.entries[i])));
    KSI_TRY(check(nvrtc->GetCUBINSize(program, &model.size)));
    if (model.size == 0)
        return ksi_fail(
            KS_ERROR_COMPILE,
            "%s: these compiler options give no machine code; leave out -arch and -dlto",
            build->name);
    KSI_TRY(read_argument_count(program, &model));
    char *image = malloc(model.size);
    if (!image)
        return ksi_out_of_memory();

    ks_status status = check(nvrtc->GetCUBIN(program, image));
    if (status == KS_OK) {
        model.image = image;
        digest_log(log, build->name, &model);
        model.code_hash = hash_code(&model);
        status = ksi_binary_copy(&model, binary);
    }
    free(image);
    return status;
}

/* The start of the first line that reports an error, or else of the log. */
static char *first_error(char *log)
{
    static const char *const marks[] = {": error", ": catastrophic error", ": fatal", "ptxas error",
                                        "ptxas fatal"};
    char *first = NULL;
    for (size_t i = 0; i < KSI_COUNT(marks); i++) {
        char *found = strstr(log, marks[i]);
        first = found && (!first || found < first) ? found : first;
    }
    while (first && first > log && first[-1] != '\n')
        first--;
    return first ? first : log;
}

static ks_status explain_failure(nvrtcResult result, const char *name, char *log)
{
    if (result == NVRTC_ERROR_OUT_OF_MEMORY)
        return ksi_out_of_memory();
    if (result == NVRTC_ERROR_BUILTIN_OPERATION_FAILURE)
        return ksi_fail(KS_ERROR_UNAVAILABLE, "NVRTC is not completely installed: %s",
                        ksi_trim(log));

    /* A message is short, and warnings must not crowd the first error out of it. */
    return ksi_fail(KS_ERROR_COMPILE, "%s does not compile: %s", name,
                    *log ? ksi_trim(first_error(log)) : nvrtc->GetErrorString(result));
}

static int is_abandoned(void *flag, void *reserved)
{
    (void)reserved;
    return atomic_load((const atomic_bool *)flag) || ksi_is_exiting();
}

static ks_status compile(nvrtcProgram program, const ksi_build *build, int32_t capability,
                         const atomic_bool *abandoned, ksi_binary **binary)
{
    for (size_t i = 0; i < KSI_MAX_STEPS && build->entries[i]; i++)
        KSI_TRY(check(nvrtc->AddNameExpression(program, build->entries[i])));
    if (nvrtc->SetFlowCallback)
        KSI_TRY(check(nvrtc->SetFlowCallback(program, is_abandoned, (void *)abandoned)));

    char *options, *log = NULL;
    nvrtcResult result;
    KSI_TRY(list_options(build, capability, &options));
    ks_status status = run_compiler(program, options, &result);
    free(options);
    if (status == KS_OK && result == NVRTC_ERROR_CANCELLED)
        return ksi_fail(KS_ERROR_CANCELLED, "the compile was abandoned");
    if (status == KS_OK)
        status = read_log(program, &log);
    if (status == KS_OK)
        status = result == NVRTC_SUCCESS ? take_binary(program, build, log, binary)
                                         : explain_failure(result, build->name, log);
    free(log);
    return status;
}

static ks_status time_compile(const ksi_build *build, int32_t capability,
                              const atomic_bool *abandoned, ksi_binary **binary)
{
    if (!nvrtc->knows_gpu && !names_architecture(build))
        return ksi_nvrtc_fail_unknown_gpu(nvrtc, capability);
    double started = ksi_now();
    nvrtcProgram program;
    KSI_TRY(create_program(build, &program));
    ks_status status = compile(program, build, capability, abandoned, binary);
    nvrtc->DestroyProgram(&program);
    if (status == KS_OK)
        (*binary)->compile_seconds = ksi_now() - started;
    return status;
}

/* The assembler's errors take long to reach, and the fallback would not cure them. */
static ks_status compile_or_fall_back(const ksi_build *build, int32_t capability,
                                      const atomic_bool *abandoned, ksi_binary **binary)
{
    ks_status status = time_compile(build, capability, abandoned, binary);
    if (status != KS_ERROR_COMPILE || !build->fallback_option || strstr(ks_last_error(), "ptxas "))
        return status;
    ksi_build fallback = *build;
    fallback.options = (ksi_text){0};
    ksi_text_printf(&fallback.options, "%s%s\n", build->options.data ? build->options.data : "",
                    build->fallback_option);
    status = fallback.options.failed ? ksi_out_of_memory()
                                     : time_compile(&fallback, capability, abandoned, binary);
    free(fallback.options.data);
    return status;
}

ks_status ksi_nvrtc_compile(const ksi_build *build, int32_t capability,
                            const atomic_bool *abandoned, ksi_binary **binary)
{
    static atomic_bool has_compiled;
    KSI_TRY(ksi_nvrtc_enter(capability, &nvrtc));
    ks_status status = compile_or_fall_back(build, capability, abandoned, binary);
    if (status == KS_OK && !atomic_exchange(&has_compiled, true))
        ksi_wait_before_latest_exit_handlers(); /* the first compile registers more of them */
    ksi_nvrtc_leave();
    return status;
}

/* Real NVRTC compiles, and the caches in front of them. Needs no GPU. */
#include <dlfcn.h>
#include <ftw.h>
#include <glob.h>
#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/numbers.h"
#include "base/replace.h"
#include "check.h"
#include "cuda/binary.h"

enum { HOPPER = 90, THREADS = 16 };

static const char scale_source[] =
    "extern \"C\" __global__ void scale(float *x) { x[threadIdx.x] *= FACTOR; }";

/* The optimizer and ptxas spend minutes on this. */
static const char slow_source[] = "#define TEN(x) x x x x x x x x x x\n"
                                  "__device__ __forceinline__ void step(float *&x, float &a) { "
                                  "x[threadIdx.x] = a = sinf(a) + *x; x++; }\n"
                                  "extern \"C\" __global__ void slow(float *x, float a) { "
                                  "TEN(TEN(TEN(step(x, a); step(x, a); step(x, a);))) }";

static char folder[64], cache_dir[96];
static ksi_text warnings;

static void note_warning(void *user, ks_log_level level, const char *message)
{
    (void)user, (void)level;
    ksi_text_printf(&warnings, "%s\n", message);
}

static int make_folder(void **state)
{
    (void)state;
    snprintf(folder, sizeof folder, "/tmp/kselect-compiler-XXXXXX");
    if (!mkdtemp(folder))
        return -1;
    snprintf(cache_dir, sizeof cache_dir, "%s/cache", folder);
    ksi_text_printf(&warnings, "\n");
    ks_set_log(KS_LOG_WARNING, note_warning, NULL);
    return 0;
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk)
{
    (void)about, (void)kind, (void)walk;
    return remove(path);
}

static int remove_folder(void **state)
{
    (void)state;
    ks_set_log(KS_LOG_OFF, NULL, NULL);
    free(warnings.data);
    warnings = (ksi_text){0};
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static ksi_compiler *open_compiler(const char *directory)
{
    ksi_compiler *compiler;
    assert_ok(ksi_compiler_create(&(ksi_compiler_options){.cache_dir = directory}, &compiler));
    return compiler;
}

static ksi_build make_build(const char *source, const char *entry, const char *options)
{
    return (ksi_build){.name = "test.cu",
                       .source = source,
                       .entries = {entry},
                       .options = {.data = (char *)options}};
}

static ks_status get(ksi_compiler *compiler, ksi_build build, const ksi_binary **binary)
{
    return ksi_compiler_get(compiler, &build, HOPPER, INFINITY, NULL, binary);
}

static ks_status get_scale(ksi_compiler *compiler, int factor, const ksi_binary **binary)
{
    char options[32];
    snprintf(options, sizeof options, "-DFACTOR=%d\n", factor);
    return get(compiler, make_build(scale_source, "scale", options), binary);
}

static void assert_counts(const ksi_compiler *compiler, int64_t compiles, int64_t disk_hits)
{
    int64_t counted_compiles, counted_hits;
    ksi_compiler_counts(compiler, &counted_compiles, &counted_hits);
    assert_int_equal(counted_compiles, compiles);
    assert_int_equal(counted_hits, disk_hits);
}

/* As a new process would, with nothing in memory. True if the kernel came from the disk. */
static bool fetch_afresh(const ksi_compiler_options *options, int factor)
{
    ksi_compiler *compiler;
    const ksi_binary *binary;
    int64_t compiles, disk_hits;
    assert_ok(ksi_compiler_create(options, &compiler));
    assert_ok(get_scale(compiler, factor, &binary));
    assert_memory_equal(binary->image, "\177ELF", 4);
    assert_string_equal(binary->entries[0], "scale");
    assert_true(binary->registers > 0);
    assert_int_equal(binary->argument_count, 1);
    ksi_compiler_counts(compiler, &compiles, &disk_hits);
    assert_int_equal(compiles + disk_hits, 1);
    ksi_compiler_destroy(compiler);
    return disk_hits == 1;
}

/* Gives how many files the cache holds, and the first of them. */
static size_t list_cache(char *path, size_t size)
{
    glob_t found;
    snprintf(path, size, "%s/*.kernel", cache_dir);
    size_t count = glob(path, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    if (count > 0)
        snprintf(path, size, "%s", found.gl_pathv[0]);
    globfree(&found);
    return count;
}

TEST(facts_are_those_of_the_main_kernel)
{
    static const char source[] =
        "#include \"common.cuh\"\n"
        "extern \"C\" __global__ void prepare(float *x) { __shared__ float s[64]; s[threadIdx.x] = "
        "*x; __syncthreads(); *x = s[5]; }\n"
        "template <int N> __global__ void __maxnreg__(24) hoard(float *x) {\n"
        "    __shared__ float s[8 * WARP];\n"
        "    float kept[N];\n"
        "    _Pragma(\"unroll\") for (int i = 0; i < N; i++) kept[i] = x[i * threadIdx.x];\n"
        "    s[threadIdx.x] = kept[0]; __syncthreads();\n"
        "    _Pragma(\"unroll\") for (int i = 0; i < N; i++) x[i] = kept[i] * s[i];\n"
        "}";
    ksi_compiler *compiler = open_compiler("");
    ksi_build build = make_build(source, "hoard<64>", NULL);
    build.entries[1] = "prepare";
    const ksi_binary *binary;
    assert_ok(get(compiler, build, &binary));
    assert_string_equal(binary->entries[0], "_Z5hoardILi64EEvPf");
    assert_string_equal(binary->entries[1], "prepare");
    assert_int_equal(binary->registers, 24);
    assert_true(binary->spill_bytes > 0);
    assert_in_range(binary->static_shared_bytes, 1024, 2048);
    assert_int_equal(binary->nvrtc_version, ksi_nvrtc_version(HOPPER));
    ksi_compiler_destroy(compiler);
}

TEST(equal_code_has_an_equal_hash)
{
    ksi_compiler *compiler = open_compiler("");
    const ksi_binary *plain, *with_unused, *other;
    assert_ok(get_scale(compiler, 3, &plain));
    assert_ok(
        get(compiler, make_build(scale_source, "scale", "-DFACTOR=3\n-DUNUSED=1\n"), &with_unused));
    assert_ok(get_scale(compiler, 5, &other));
    assert_ptr_not_equal(plain, with_unused);
    assert_true(plain->code_hash == with_unused->code_hash);
    assert_true(plain->code_hash != other->code_hash);
    ksi_compiler_destroy(compiler);
}

TEST(a_users_kernel_finds_the_toolkits_headers_and_its_own)
{
    char header[128], options[128];
    snprintf(header, sizeof header, "%s/common.cuh", folder);
    snprintf(options, sizeof options, "-I%s\n", folder);
    assert_ok(ksi_replace_file(header, "#define MINE 2.f", 16, 0600));
    static const char source[] = "#include <cuda_fp16.h>\n#include \"common.cuh\"\n"
                                 "__global__ void fill(__half *x) { *x = __float2half(MINE); }";
    ksi_compiler *compiler = open_compiler("");
    const ksi_binary *binary;
    assert_ok(get(compiler, make_build(source, "fill", options), &binary));
    ksi_compiler_destroy(compiler);
}

TEST(a_failed_compile_names_its_cause_and_is_remembered)
{
    ksi_compiler *compiler = open_compiler(cache_dir);
    const ksi_binary *binary;
    for (int attempt = 0; attempt < 2; attempt++)
        assert_fails(get(compiler, make_build(scale_source, "scale", NULL), &binary),
                     KS_ERROR_COMPILE, "\"FACTOR\" is undefined");
    assert_counts(compiler, 1, 0);
    assert_fails(get(compiler, make_build(scale_source, "scael", "-DFACTOR=2\n"), &binary),
                 KS_ERROR_COMPILE, "scael");
    assert_fails(get(compiler, make_build(scale_source, "scale", "--fastest\n"), &binary),
                 KS_ERROR_COMPILE, "--fastest");
    assert_fails(
        get(compiler, make_build(scale_source, "scale", "-DFACTOR=2\n-arch=compute_90\n"), &binary),
        KS_ERROR_COMPILE, "no machine code");
    ksi_compiler_destroy(compiler);
}

TEST(a_remark_of_ptxas_is_a_warning)
{
    static const char source[] = "extern \"C\" __global__ void shrink(int *x) {"
                                 "asm volatile(\"setmaxnreg.dec.sync.aligned.u32 40;\"); *x = 1; }";
    ksi_compiler *compiler = open_compiler("");
    ksi_build build = make_build(source, "shrink", NULL);
    build.architecture_specific = true;
    const ksi_binary *binary;
    assert_ok(get(compiler, build, &binary));
    assert_contains(warnings.data, "setmaxnreg");
    ksi_compiler_destroy(compiler);
}

static void *fetch_on_thread(void *compiler)
{
    const ksi_binary *binary;
    get_scale(compiler, 2, &binary);
    return (void *)binary;
}

TEST(threads_and_compilers_share_one_compile)
{
    ksi_compiler *first = open_compiler(""), *second = open_compiler("");
    pthread_t threads[THREADS];
    void *binaries[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, fetch_on_thread, first), 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], &binaries[i]);
        assert_non_null(binaries[i]);
        assert_ptr_equal(binaries[i], binaries[0]);
    }
    assert_counts(first, 1, 0);

    const ksi_binary *shared;
    assert_ok(get_scale(second, 2, &shared));
    assert_ptr_equal(shared, binaries[0]);
    ksi_compiler_destroy(first);
    assert_string_equal(shared->entries[0], "scale");
    assert_counts(second, 0, 0);
    ksi_compiler_destroy(second);
}

TEST(a_damaged_file_gives_a_warning_and_a_rebuild)
{
    const ksi_compiler_options options = {.cache_dir = cache_dir};
    assert_false(fetch_afresh(&options, 2));
    assert_true(fetch_afresh(&options, 2));

    char path[256], *good;
    size_t size;
    assert_int_equal(list_cache(path, sizeof path), 1);
    assert_ok(ksi_read_file(path, &good, &size));
    good[size / 2] ^= 1;
    const size_t kept[] = {0, 20, size / 2, size};
    for (size_t i = 0; i < KSI_COUNT(kept); i++) {
        size_t warned = warnings.length;
        assert_ok(ksi_replace_file(path, good, kept[i], 0600));
        assert_false(fetch_afresh(&options, 2));
        assert_contains(warnings.data + warned, "will be rebuilt");
        assert_true(fetch_afresh(&options, 2));
    }
    free(good);
}

TEST(the_cache_is_private)
{
    const ksi_compiler_options options = {.cache_dir = cache_dir};
    char path[256];
    struct stat about;
    assert_false(fetch_afresh(&options, 2));
    list_cache(path, sizeof path);
    assert_true(stat(cache_dir, &about) == 0 && (about.st_mode & 077) == 0);
    assert_true(stat(path, &about) == 0 && (about.st_mode & 077) == 0);

    assert_int_equal(chmod(path, 0666), 0);
    assert_false(fetch_afresh(&options, 2));
    assert_contains(warnings.data, "another user can write");
    assert_true(fetch_afresh(&options, 2));
}

TEST(the_cap_evicts_the_least_recently_used_and_nothing_foreign)
{
    ksi_compiler_options options = {.cache_dir = cache_dir};
    char path[256], notes[256];
    struct stat about;
    assert_false(fetch_afresh(&options, 2));
    list_cache(path, sizeof path);
    assert_int_equal(stat(path, &about), 0);
    options.cache_limit_bytes = 5 * about.st_size / 2;
    snprintf(notes, sizeof notes, "%s/notes.txt", cache_dir);
    assert_ok(ksi_replace_file(notes, "mine", 4, 0600));

    assert_false(fetch_afresh(&options, 3));
    usleep(20000); /* a file's time is as coarse as the kernel's tick */
    assert_true(fetch_afresh(&options, 2));
    assert_false(fetch_afresh(&options, 5));
    assert_int_equal(list_cache(path, sizeof path), 2);
    assert_true(fetch_afresh(&options, 2));
    assert_true(fetch_afresh(&options, 5));
    assert_int_equal(access(notes, R_OK), 0);
}

TEST(the_default_directory_follows_the_environment)
{
    const ksi_compiler_options defaults = {0};
    char path[256];
    unsetenv("KS_CACHE_DIR");
    unsetenv("XDG_CACHE_HOME");
    unsetenv("HOME");
    assert_false(fetch_afresh(&defaults, 2));
    assert_false(fetch_afresh(&defaults, 2));

    setenv("HOME", folder, 1);
    assert_false(fetch_afresh(&defaults, 2));
    snprintf(cache_dir, sizeof cache_dir, "%s/.cache/kernelselect", folder);
    assert_int_equal(list_cache(path, sizeof path), 1);

    setenv("XDG_CACHE_HOME", folder, 1);
    assert_false(fetch_afresh(&defaults, 2));
    snprintf(cache_dir, sizeof cache_dir, "%s/kernelselect", folder);
    assert_int_equal(list_cache(path, sizeof path), 1);
}

TEST(a_directory_that_cannot_be_written_costs_only_a_warning)
{
    assert_ok(ksi_replace_file(cache_dir, "a file", 6, 0600));
    assert_false(fetch_afresh(&(ksi_compiler_options){.cache_dir = cache_dir}, 2));
    assert_contains(warnings.data, "in memory only");
}

/* Runs this program again, to be in one of the roles below. */
static void assert_role_succeeds(const char *role)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        execl("/proc/self/exe", "test_compiler", role, folder, NULL);
        _exit(127);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void play_without_nvrtc(const char *root)
{
    snprintf(cache_dir, sizeof cache_dir, "%s/cache", root);
    setenv("KS_CUDA_LIBRARY_DIR", root, 1);
    setenv("KS_READ_ONLY_CACHE_DIR", cache_dir, 1);
    assert_true(fetch_afresh(&(ksi_compiler_options){.cache_dir = ""}, 2));

    const ksi_binary *binary;
    ksi_compiler *compiler = open_compiler("");
    assert_fails(get_scale(compiler, 3, &binary), KS_ERROR_UNAVAILABLE, "KS_CUDA_LIBRARY_DIR");
    assert_int_equal(ksi_nvrtc_version(HOPPER), 0);

    /* Each request tries again, and none leaves anything behind. */
    size_t allocated = mallinfo2().uordblks;
    for (int i = 0; i < 1000; i++)
        assert_int_equal(get_scale(compiler, 3, &binary), KS_ERROR_UNAVAILABLE);
    assert_true(mallinfo2().uordblks < allocated + 100000);
    ksi_compiler_destroy(compiler);
}

TEST(a_filled_cache_needs_no_nvrtc)
{
    assert_false(fetch_afresh(&(ksi_compiler_options){.cache_dir = cache_dir}, 2));
    assert_role_succeeds("without-nvrtc");
}

static void play_impatient(void)
{
    const ksi_compiler_options one_thread = {.cache_dir = "", .threads = 1};
    ksi_build slow = make_build(slow_source, "slow", NULL);
    ksi_compiler *compiler;
    const ksi_binary *binary;
    assert_ok(ksi_compiler_create(&one_thread, &compiler));
    assert_fails(ksi_compiler_get(compiler, &slow, HOPPER, ksi_now() + 0.3, NULL, &binary),
                 KS_ERROR_NOT_READY, "still being compiled");
    atomic_bool cancelled = true;
    assert_fails(ksi_compiler_get(compiler, &slow, HOPPER, INFINITY, &cancelled, &binary),
                 KS_ERROR_NOT_READY, "still being compiled");
    ksi_compiler_destroy(compiler);

    assert_false(fetch_afresh(&one_thread, 2));
    _exit(0); /* exit() would wait some seconds for ptxas */
}

/* The host's own exit handler, which gives a compile time to meet NVRTC's destructors. */
static void linger(void)
{
    usleep(30000);
}

static ksi_compiler *start_compiling(const char *options)
{
    ksi_compiler *compiler = open_compiler("");
    ksi_build build = make_build(scale_source, "scale", options);
    assert_ok(ksi_compiler_start(compiler, &build, HOPPER));
    usleep(8000 * (unsigned)(getpid() % 13)); /* to land anywhere in NVRTC's start-up */
    return compiler;
}

static void play_hasty(void)
{
    static ksi_compiler *compiler;
    atexit(linger);
    compiler = start_compiling("-DFACTOR=2\n");
    if (getpid() % 2)
        ksi_compiler_destroy(compiler);
}

TEST(an_abandoned_compile_holds_up_no_other)
{
    assert_role_succeeds("impatient");
}

TEST(a_process_may_exit_during_a_compile)
{
    for (int attempt = 0; attempt < 16; attempt++)
        assert_role_succeeds("hasty");
}

/* The child asks for the very kernel that a thread of its parent is working on. */
static void play_forking(void)
{
    const ksi_binary *binary;
    int status;
    ksi_compiler *compiler = start_compiling("-DFACTOR=2\n");
    if (fork() == 0) {
        alarm(20);
        ks_status got = get_scale(compiler, 2, &binary);
        _exit(got != KS_OK && !strstr(ks_last_error(), "forked during a compile"));
    }
    assert_ok(get_scale(compiler, 2, &binary));
    if (fork() == 0) {
        alarm(20);
        _exit(get_scale(compiler, 3, &binary) != KS_OK);
    }
    while (wait(&status) > 0)
        assert_int_equal(status, 0);
    ksi_compiler_destroy(compiler);
}

TEST(a_forked_child_compiles_or_says_why_it_cannot)
{
    skip_unless_malloc_survives_a_fork();
    for (int attempt = 0; attempt < 4; attempt++)
        assert_role_succeeds("forking");
}

static void play_with_an_old_nvrtc_first(void)
{
    assert_non_null(dlopen(OLD_NVRTC, RTLD_NOW)); /* as a framework loads the one that it brings */
    const ksi_binary *binary;
    ksi_compiler *compiler = open_compiler("");
    assert_ok(get_scale(compiler, 2, &binary));
    assert_true(binary->nvrtc_version > 12000 && ksi_nvrtc_version(75) > 12000);
    ksi_build build = make_build(scale_source, "scale", "-DFACTOR=2\n");
    assert_fails(ksi_compiler_get(compiler, &build, 990, INFINITY, NULL, &binary),
                 KS_ERROR_UNAVAILABLE, "knows sm_990");
    assert_contains(ks_last_error(), "nvidia-cuda-nvrtc");
    ksi_compiler_destroy(compiler);
}

TEST(the_newest_nvrtc_that_knows_the_gpu_compiles)
{
    assert_role_succeeds("old-nvrtc-first");
}

static void play_upgraded(const char *root)
{
    snprintf(cache_dir, sizeof cache_dir, "%s/cache", root);
    assert_false(fetch_afresh(&(ksi_compiler_options){.cache_dir = cache_dir}, 2));
    assert_true(fetch_afresh(&(ksi_compiler_options){.cache_dir = cache_dir}, 2));
}

TEST(only_what_an_older_nvrtc_compiled_is_compiled_again)
{
    const ksi_compiler_options options = {.cache_dir = cache_dir};
    const ksi_disk_cache cache = {cache_dir, .limit_bytes = INT64_MAX};
    ksi_build build = make_build(scale_source, "scale", "-DFACTOR=2\n");
    uint64_t key = ksi_build_key(&build, HOPPER);
    assert_false(fetch_afresh(&options, 2));
    ksi_binary *binary = ksi_disk_cache_find(&cache, key, HOPPER);

    binary->nvrtc_version += 10;
    ksi_disk_cache_add(&cache, key, binary);
    assert_true(fetch_afresh(&options, 2));
    binary->nvrtc_version = 12010;
    ksi_disk_cache_add(&cache, key, binary);
    assert_role_succeeds("upgraded");
    free(binary);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(int argc, char **argv)
{
    if (argc == 3) {
        alarm(60);
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        if (strcmp(argv[1], "impatient") == 0)
            play_impatient();
        else if (strcmp(argv[1], "hasty") == 0)
            play_hasty();
        else if (strcmp(argv[1], "forking") == 0)
            play_forking();
        else if (strcmp(argv[1], "old-nvrtc-first") == 0)
            play_with_an_old_nvrtc_first();
        else if (strcmp(argv[1], "upgraded") == 0)
            play_upgraded(argv[2]);
        else
            play_without_nvrtc(argv[2]);
        return 0;
    }
    const struct CMUnitTest tests[] = {
        IN_FOLDER(facts_are_those_of_the_main_kernel),
        IN_FOLDER(equal_code_has_an_equal_hash),
        IN_FOLDER(a_users_kernel_finds_the_toolkits_headers_and_its_own),
        IN_FOLDER(a_failed_compile_names_its_cause_and_is_remembered),
        IN_FOLDER(a_remark_of_ptxas_is_a_warning),
        IN_FOLDER(threads_and_compilers_share_one_compile),
        IN_FOLDER(a_damaged_file_gives_a_warning_and_a_rebuild),
        IN_FOLDER(the_cache_is_private),
        IN_FOLDER(the_cap_evicts_the_least_recently_used_and_nothing_foreign),
        IN_FOLDER(the_default_directory_follows_the_environment),
        IN_FOLDER(a_directory_that_cannot_be_written_costs_only_a_warning),
        IN_FOLDER(a_filled_cache_needs_no_nvrtc),
        IN_FOLDER(an_abandoned_compile_holds_up_no_other),
        IN_FOLDER(a_process_may_exit_during_a_compile),
        IN_FOLDER(a_forked_child_compiles_or_says_why_it_cannot),
        IN_FOLDER(the_newest_nvrtc_that_knows_the_gpu_compiles),
        IN_FOLDER(only_what_an_older_nvrtc_compiled_is_compiled_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

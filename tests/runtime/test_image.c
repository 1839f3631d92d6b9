/* Servers that start from an image, each in a process of its own. Built twice, like the stories. */
#include <sys/stat.h>

#include "base/embedded.h"
#include "cuda/compiler.h"
#include "host.h"
#include "processes.h"

static ks_context *start_server(const char *cache_dir)
{
    ks_results *results = open_results("image/results.json");
    ks_context *context = open_context(results, KS_MISS_COMPILE, cache_dir);
    const ks_layernorm_args args = norm(8, 512);
    assert_ok(ks_layernorm(context, &args, stream));
    assert_right_norm(&args);
    ks_results_release(results);
    return context;
}

/* The kernel for 200 rows is left out of the image. */
static void build_image(void)
{
    ks_results *results = open_results("image/results.json");
    const ks_problem few = norm_problem(norm(8, 512)), many = norm_problem(norm(200, 512));
    const ks_config usual = default_config(&few), rival = rival_config(&many);
    add_record(results, &few, &usual);
    add_record(results, &many, &rival);
    assert_ok(ks_results_save(results));
    ks_results_release(results);
    ks_context_release(start_server("image/cache"));
}

static void lose_home(void)
{
    unsetenv("HOME");
    unsetenv("XDG_CACHE_HOME");
    unsetenv("KS_CACHE_DIR");
}

static void serve_without_a_compiler(void)
{
    lose_home();
    setenv("KS_CUDA_LIBRARY_DIR", "image", 1);
    setenv("KS_READ_ONLY_CACHE_DIR", "image/cache", 1);
    ks_context *context = start_server(NULL);
    assert_int_equal(stats_of(context).disk_cache_hits, 1);

    ks_layernorm_args args = norm(200, 512);
    assert_ok(ks_layernorm(context, &args, stream));
    assert_right_norm(&args);
    assert_int_equal(stats_of(context).substitute_launches, 1);
    assert_ok(ks_context_reload(context));
    args.rms = true;
    assert_fails(ks_layernorm(context, &args, stream), KS_ERROR_UNAVAILABLE, "libnvrtc");
    ks_context_release(context);
}

TEST(eight_ranks_run_from_a_filled_cache_without_nvrtc)
{
    in_processes(1, build_image);
    in_processes(8, serve_without_a_compiler);
}

/* Permissions do not bind root, which therefore becomes a user that no passwd file knows. */
static void serve_with_nothing_writable(void)
{
    lose_home();
    assert_true(ksi_nvrtc_version(90) > 0); /* it may lie where only this user can read */
    if (geteuid() == 0 && seteuid(54321) != 0)
        print_message("this root cannot become another user\n");
    ks_context *context = start_server(NULL);
    assert_int_equal(stats_of(context).compiles, 1);
    ks_context_release(context);
}

TEST(an_unknown_user_with_no_home_compiles_into_memory)
{
    chmod(".", 0555);
    chmod("image", 0555);
    in_processes(1, serve_with_nothing_writable);
    chmod("image", 0755);
    chmod(".", 0700);
}

TEST(built_in_kernels_include_only_what_the_library_carries)
{
    size_t includes = 0;
    for (size_t i = 0; i < ksi_embedded_file_count; i++) {
        if (strcmp(ksi_embedded_files[i].name, "tuned_header.h.in") == 0)
            continue; /* the host's compiler gets that one */
        for (const char *at = ksi_embedded_files[i].text; (at = strstr(at, "#include")); at++) {
            char name[128];
            assert_int_equal(sscanf(at, "#include \"%127[^\"]", name), 1);
            assert_non_null(ksi_embedded(name));
            includes++;
        }
    }
    assert_true(includes > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(eight_ranks_run_from_a_filled_cache_without_nvrtc),
        cmocka_unit_test(an_unknown_user_with_no_home_compiles_into_memory),
        cmocka_unit_test(built_in_kernels_include_only_what_the_library_carries),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}

#include "plans.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_THREADS = 64, SECONDS_FOR_A_PLAN = 120 };
enum { LEAP = 1000003 }; /* a prime, so that its multiples reach every place in a list */

subject *subject_create(void)
{
    subject *s = calloc(1, sizeof *s);
    if (!s)
        fail_test("out of memory");
    return s;
}

void subject_upload(const subject *s)
{
    for (size_t i = 0; i < SUBJECT_ARRAYS; i++)
        array_upload(s->arrays[i]);
}

bool subject_is_right(const subject *s, const char *what)
{
    bool right = true;
    for (size_t i = 0; i < SUBJECT_ARRAYS; i++)
        right &= array_is_right(s->arrays[i], what);
    return right;
}

void subject_free(subject *s)
{
    for (size_t i = 0; i < SUBJECT_ARRAYS; i++)
        array_free(s->arrays[i]);
    ks_problem_release(s->problem);
    free(s);
}

/* Takes the configuration over. */
static void add(plans *list, subject *s, ks_config *config)
{
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 64;
        planned *items = realloc(list->items, list->capacity * sizeof *items);
        if (!items)
            fail_test("out of memory");
        list->items = items;
    }
    planned *item = &list->items[list->count++];
    *item = (planned){.subject = s, .config = config};

    char *problem_text, *config_text = NULL;
    assert_ok(ks_problem_text(s->problem, &problem_text));
    if (config)
        assert_ok(ks_config_text(config, &config_text));
    snprintf(item->name, sizeof item->name, "%s with %s", problem_text,
             config ? config_text : "the context's choice");
    ks_text_release(problem_text);
    ks_text_release(config_text);
}

void plans_add_chosen(plans *list, subject *s)
{
    add(list, s, NULL);
}

/* With no seed, all of it. */
static void add_from_space(plans *list, subject *s, uint64_t *seed)
{
    ks_space *space;
    assert_ok(ks_space_create(ks_context_device(list->context), s->problem, &space));
    size_t count = ks_space_count(space);
    assert_true(count > 0);
    size_t first = seed ? (size_t)random_between(seed, 0, (int64_t)count - 1) : 0;
    for (size_t i = first; i < (seed ? first + 1 : count); i++) {
        ks_config *config;
        assert_ok(ks_space_config(space, i, &config));
        add(list, s, config);
    }
    ks_space_release(space);
}

void plans_add_random(plans *list, subject *s, uint64_t *seed)
{
    add_from_space(list, s, seed);
}

void plans_add_all(plans *list, subject *s)
{
    add_from_space(list, s, NULL);
}

static bool meets(const ks_config *config, const char *conditions)
{
    char *text, settings[256], name[32], relation[3], value[32], setting[80];
    assert_ok(ks_config_text(config, &text));
    snprintf(settings, sizeof settings, ",%s,", text);
    ks_text_release(text);
    for (int length; *conditions; conditions += length + (conditions[length] == ',')) {
        assert_int_equal(
            sscanf(conditions, "%31[^!=]%2[!=]%31[^,]%n", name, relation, value, &length), 3);
        snprintf(setting, sizeof setting, ",%s=%s,", name, value);
        if ((strstr(settings, setting) != NULL) != (relation[0] == '='))
            return false;
    }
    return true;
}

bool plans_add_matching(plans *list, subject *s, const char *conditions, uint64_t *seed)
{
    ks_space *space;
    assert_ok(ks_space_create(ks_context_device(list->context), s->problem, &space));
    size_t count = ks_space_count(space), start = (size_t)random_between(seed, 0, (int64_t)count);
    bool found = false;
    for (size_t i = 0; i < count && !found; i++) {
        ks_config *config;
        assert_ok(ks_space_config(space, (start + i * LEAP) % count, &config));
        found = meets(config, conditions);
        if (found)
            add(list, s, config);
        else
            ks_config_release(config);
    }
    ks_space_release(space);
    return found;
}

void plans_add_if_legal(plans *list, subject *s, const char *settings)
{
    const ks_device *device = ks_context_device(list->context);
    ks_config *base, *config;
    assert_ok(ks_config_default(device, s->problem, &base));
    assert_ok(ks_config_parse(ks_problem_family(s->problem), settings, base, &config));
    if (ks_config_check(config, device, s->problem) == KS_OK)
        add(list, s, config);
    else
        ks_config_release(config);
    ks_config_release(base);
}

typedef struct crew {
    plans *list;
    atomic_size_t taken;
} crew;

static ks_status create_plan(const plans *list, planned *item)
{
    const ks_plan_options options = {KS_PLAN_OPTIONS_INIT, .config = item->config,
                                     .workspace_bytes = list->workspace_bytes};
    return ks_plan_create(list->context, item->subject->problem, &options, &item->plan);
}

static void *compile_some(void *argument)
{
    /* Neighbours in the list share a binary, and their threads would only wait for it. */
    crew *all = argument;
    for (size_t turn; (turn = all->taken++) < all->list->count;)
        (void)create_plan(all->list, &all->list->items[turn * LEAP % all->list->count]);
    return NULL;
}

static void compile_side_by_side(plans *list)
{
    crew all = {.list = list};
    pthread_t threads[MAX_THREADS];
    long count = 2 * sysconf(_SC_NPROCESSORS_ONLN);
    count = count < MAX_THREADS ? count : MAX_THREADS;
    for (long i = 0; i < count; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, compile_some, &all), 0);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

/* The message of a failure stayed in the thread that compiled, so this tries once more. */
static bool has_compiled(const plans *list, planned *item)
{
    if (item->plan || create_plan(list, item) == KS_OK)
        return true;
    print_error("%s: %s\n", item->name, ks_last_error());
    return false;
}

void plans_compile(plans *list)
{
    compile_side_by_side(list);
    for (size_t i = 0; i < list->count; i++)
        assert_true(has_compiled(list, &list->items[i]));
}

void plans_free(plans *list)
{
    for (size_t i = 0; i < list->count; i++) {
        ks_plan_release(list->items[i].plan);
        ks_config_release(list->items[i].config);
        if (i + 1 == list->count || list->items[i + 1].subject != list->items[i].subject)
            subject_free(list->items[i].subject);
    }
    free(list->items);
}

static bool launch_is_right(ks_context *context, const planned *item)
{
    const subject *s = item->subject;
    subject_upload(s);
    ks_status status = s->launch(s, context, item->config ? item->plan : NULL);
    if (status != KS_OK)
        print_error("%s: %s\n", item->name, ks_last_error());
    return status == KS_OK && device_wait() && subject_is_right(s, item->name);
}

static bool is_right_twice(ks_context *context, const planned *item)
{
    uint64_t bits[2][SUBJECT_ARRAYS];
    for (size_t turn = 0; turn < 2; turn++) {
        if (!launch_is_right(context, item))
            return false;
        for (size_t i = 0; i < SUBJECT_ARRAYS; i++)
            bits[turn][i] = array_hash(item->subject->arrays[i]);
    }
    bool same = memcmp(bits[0], bits[1], sizeof bits[0]) == 0;
    if (!same)
        print_error("%s gives other bits the second time\n", item->name);
    return same;
}

static long setting(const char *variable, long usual)
{
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : usual;
}

static char last_words[sizeof((planned *)0)->name + 64];

static void give_up(int signal_number)
{
    (void)signal_number;
    (void)!write(STDERR_FILENO, last_words, strlen(last_words));
    _exit(EXIT_FAILURE);
}

/* It goes on after a wrong result, since the others show what the fault depends on. A kernel that
 * faults or hangs takes the process with it, and KS_TEST_FIRST_PLAN then starts a run after it. */
static void check_each(plans *list, bool (*is_right)(ks_context *, const planned *))
{
    assert_true(list->count > 0);
    compile_side_by_side(list);
    signal(SIGALRM, give_up);
    size_t right = 0, count = list->count;
    for (size_t i = (size_t)setting("KS_TEST_FIRST_PLAN", 0); i < count; i++) {
        planned *item = &list->items[i];
        snprintf(last_words, sizeof last_words, "plan %zu faulted or hung: %s\n", i, item->name);
        alarm((unsigned)setting("KS_TEST_PLAN_SECONDS", SECONDS_FOR_A_PLAN));
        right += has_compiled(list, item) && is_right(list->context, item);
        if (!device_wait())
            give_up(0);
        alarm(0);
    }
    print_message("%zu of %zu plans were right\n", right, count);
    plans_free(list);
    assert_int_equal(right, count);
}

void plans_check(plans *list)
{
    check_each(list, launch_is_right);
}

void plans_check_repeatable(plans *list)
{
    check_each(list, is_right_twice);
}

void plans_check_alike(plans *list)
{
    assert_true(list->count > 1);
    plans_compile(list);
    uint64_t first = 0;
    for (size_t i = 0; i < list->count; i++) {
        assert_true(launch_is_right(list->context, &list->items[i]));
        uint64_t bits = array_hash_last_row(list->items[i].subject->result);
        first = i == 0 ? bits : first;
        if (bits != first)
            fail_test("%s gives other bits than %s", list->items[i].name, list->items[0].name);
    }
    plans_free(list);
}

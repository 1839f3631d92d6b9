#include "results/stored_record.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/array.h"
#include "model/config.h"
#include "model/problem.h"

enum { MICROSECONDS = 1000 * 1000, MAX_FIELDS = 64 };

static ks_status fail_type(ksi_token name, const char *type)
{
    return ksi_fail(KS_ERROR_FORMAT, "%.*s must be %s", (int)name.length, name.start, type);
}

static ks_status read_string(ksi_scanner *scanner, ksi_token name, char **string)
{
    ksi_token value = ksi_scan_value(scanner);
    if (*value.start != '"' || value.length == 2)
        return fail_type(name, "a string that is not empty");
    ksi_text text = {0};
    ksi_token_decode(&text, value);
    return ksi_text_finish(&text, string);
}

static ks_status read_object(ksi_scanner *scanner, ksi_token name, char **json)
{
    if (ksi_scan_peek(scanner) != '{')
        return fail_type(name, "an object");
    ksi_text text = {0};
    ksi_token_compact(&text, ksi_scan_object(scanner));
    return ksi_text_finish(&text, json);
}

static ks_status read_array(ksi_scanner *scanner, ksi_token name, char **json)
{
    if (ksi_scan_peek(scanner) != '[')
        return fail_type(name, "an array");
    ksi_text text = {0};
    ksi_token_compact(&text, ksi_scan_value(scanner));
    return ksi_text_finish(&text, json);
}

static ks_status read_real(ksi_scanner *scanner, ksi_token name, double *real)
{
    return ksi_token_real(ksi_scan_value(scanner), real) ? KS_OK : fail_type(name, "a number");
}

static ks_status read_count(ksi_scanner *scanner, ksi_token name, int32_t *count)
{
    int64_t value;
    if (!ksi_token_integer(ksi_scan_value(scanner), &value) || value < 0 || value > INT32_MAX)
        return fail_type(name, "a whole number that is not negative");
    *count = (int32_t)value;
    return KS_OK;
}

static ks_status read_boolean(ksi_scanner *scanner, ksi_token name, bool *boolean)
{
    ksi_token value = ksi_scan_value(scanner);
    *boolean = ksi_token_is(value, "true");
    return *boolean || ksi_token_is(value, "false") ? KS_OK : fail_type(name, "true or false");
}

static ks_status read_hash(ksi_scanner *scanner, ksi_token name, uint64_t *hash)
{
    ksi_token value = ksi_scan_value(scanner);
    char *end = NULL;
    if (*value.start == '"' && value.length > 2)
        *hash = strtoull(value.start + 1, &end, 16);
    return end == value.start + value.length - 1 ? KS_OK : fail_type(name, "hexadecimal digits");
}

static ks_status read_timestamp(ksi_scanner *scanner, ksi_token name, int64_t *microseconds)
{
    ksi_token value = ksi_scan_value(scanner);
    struct tm time = {0};
    const char *at = strptime(value.start, "\"%Y-%m-%d", &time);
    if (at)
        at = strptime(at + (*at == 'T'), " %H:%M:%S", &time);
    *microseconds = 0;
    if (at && *at == '.')
        for (int64_t unit = MICROSECONDS / 10; *++at >= '0' && *at <= '9'; unit /= 10)
            *microseconds += (*at - '0') * unit;
    if (!at || !strptime(at, "%z\"", &time))
        return fail_type(name, "a time such as \"2026-01-31T12:00:00Z\"");
    long zone_offset = time.tm_gmtoff;
    *microseconds += (timegm(&time) - zone_offset) * MICROSECONDS;
    return KS_OK;
}

/* A member of an object that the format knows. */
typedef struct field {
    const char *name; /* in its quotes */
    enum { STRING, OBJECT, ARRAY, REAL, COUNT, BOOLEAN, HASH, TIMESTAMP, LEADERS } type;
    bool required;
    size_t offset;
} field;

static const field leader_fields[] = {
    {"\"config\"", OBJECT, true, offsetof(ksi_stored_leader, config)},
    {"\"time_us\"", REAL, false, offsetof(ksi_stored_leader, time_us)},
    {"\"spread\"", REAL, false, offsetof(ksi_stored_leader, spread)},
    {"\"score\"", REAL, false, offsetof(ksi_stored_leader, score)},
    {0},
};

static const field entry_fields[] = {
    {"\"family\"", STRING, true, offsetof(ksi_stored_record, family)},
    {"\"gpu\"", STRING, true, offsetof(ksi_stored_record, gpu)},
    {"\"problem\"", OBJECT, true, offsetof(ksi_stored_record, problem)},
    {"\"sizes\"", ARRAY, false, offsetof(ksi_stored_record, size_order)},
    {"\"leaders\"", LEADERS, true, 0},
    {"\"method\"", STRING, true, offsetof(ksi_stored_record, method.name)},
    {"\"capability\"", COUNT, false, offsetof(ksi_stored_record, capability)},
    {"\"sm_count\"", COUNT, false, offsetof(ksi_stored_record, sm_count)},
    {"\"driver\"", COUNT, false, offsetof(ksi_stored_record, method.driver_version)},
    {"\"nvrtc\"", COUNT, false, offsetof(ksi_stored_record, method.nvrtc_version)},
    {"\"source_hash\"", HASH, false, offsetof(ksi_stored_record, source_hash)},
    {"\"measured_at\"", TIMESTAMP, false, offsetof(ksi_stored_record, measured_at)},
    {"\"objective\"", STRING, false, offsetof(ksi_stored_record, method.objective)},
    {"\"maximize\"", BOOLEAN, false, offsetof(ksi_stored_record, method.maximize)},
    {0},
};

static ks_status read_leaders(ksi_scanner *scanner, ksi_token name, ksi_stored_record *entry);

static ks_status read_field(ksi_scanner *scanner, ksi_token name, const field *known, void *object)
{
    void *value = (char *)object + known->offset;
    switch (known->type) {
    case STRING:
        return read_string(scanner, name, value);
    case OBJECT:
        return read_object(scanner, name, value);
    case ARRAY:
        return read_array(scanner, name, value);
    case REAL:
        return read_real(scanner, name, value);
    case COUNT:
        return read_count(scanner, name, value);
    case BOOLEAN:
        return read_boolean(scanner, name, value);
    case HASH:
        return read_hash(scanner, name, value);
    case TIMESTAMP:
        return read_timestamp(scanner, name, value);
    default:
        return read_leaders(scanner, name, value);
    }
}

static ks_status read_members(ksi_scanner *scanner, const field *fields, void *object,
                              ksi_text *unknown)
{
    unsigned given = 0;
    for (bool more = ksi_scan_open(scanner, '{'); more; more = ksi_scan_next(scanner, '}')) {
        ksi_token name = ksi_scan_name(scanner);
        size_t i = 0;
        while (fields[i].name &&
               (fields[i].name[1] != name.start[1] || !ksi_token_is(name, fields[i].name)))
            i++;
        if (!fields[i].name) {
            ksi_scan_keep_member(scanner, name, unknown);
        } else if (given & 1U << i) {
            return ksi_fail(KS_ERROR_FORMAT, "%s is given twice", fields[i].name);
        } else if (!fields[i].required && ksi_scan_peek(scanner) == 'n') {
            ksi_scan_value(scanner); /* null is as good as absent */
        } else {
            KSI_TRY(read_field(scanner, name, &fields[i], object));
            given |= 1U << i;
        }
    }
    for (size_t i = 0; fields[i].name; i++)
        if (fields[i].required && !(given & 1U << i))
            return ksi_fail(KS_ERROR_FORMAT, "%s is missing", fields[i].name);
    return KS_OK;
}

static ks_status read_fields(ksi_scanner *scanner, const field *fields, void *object,
                             char **unknown)
{
    if (ksi_scan_peek(scanner) != '{')
        return ksi_fail(KS_ERROR_FORMAT, "records and their leaders must be objects");
    ksi_text kept = {0};
    ks_status status = read_members(scanner, fields, object, &kept);
    *unknown = kept.data;
    return status == KS_OK && kept.failed ? ksi_out_of_memory() : status;
}

static ks_status read_leaders(ksi_scanner *scanner, ksi_token name, ksi_stored_record *entry)
{
    if (ksi_scan_peek(scanner) != '[')
        return fail_type(name, "an array");
    size_t capacity = 0;
    KSI_TRY(KSI_RESERVE(entry->leaders, capacity, KSI_MAX_LEADERS));
    for (bool more = ksi_scan_open(scanner, '['); more; more = ksi_scan_next(scanner, ']')) {
        KSI_TRY(KSI_RESERVE(entry->leaders, capacity, entry->leader_count + 1));
        ksi_stored_leader *leader = &entry->leaders[entry->leader_count++];
        *leader = (ksi_stored_leader){.time_us = NAN, .spread = NAN, .score = NAN};
        KSI_TRY(read_fields(scanner, leader_fields, leader, &leader->unknown));
        if (leader->time_us <= 0 || (isnan(leader->time_us) && isnan(leader->score)))
            return ksi_fail(KS_ERROR_FORMAT, "\"time_us\" must be a positive number");
        if (isnan(leader->score))
            leader->score = leader->time_us;
    }
    return entry->leader_count > 0 ? KS_OK : fail_type(name, "an array that is not empty");
}

typedef struct member {
    ksi_token name, value;
} member;

static int compare_members(const void *a, const void *b)
{
    const ksi_token *x = &((const member *)a)->name, *y = &((const member *)b)->name;
    return memcmp(x->start, y->start, x->length < y->length ? x->length : y->length);
}

static void print_key_member(ksi_text *key, const member *given)
{
    ksi_token_decode(key, given->name);
    ksi_text_add(key, "=", 1);
    ksi_token value = given->value;
    int64_t size;
    if (*value.start == '"') {
        size_t start = key->length;
        ksi_token_decode(key, value);
        for (size_t i = start; !key->failed && i < key->length; i++) /* traits ignore case */
            key->data[i] |= key->data[i] >= 'A' && key->data[i] <= 'Z' ? 'a' - 'A' : 0;
        bool is_dtype = ksi_token_is(given->name, "\"dtype\"") && !key->failed;
        ks_dtype dtype = is_dtype ? ksi_dtype_parse(key->data + start) : KS_DTYPE_NONE;
        if (dtype != KS_DTYPE_NONE) {
            key->length = start;
            ksi_text_add(key, ks_dtype_name(dtype), strlen(ks_dtype_name(dtype)));
        }
    } else if (strspn(value.start, "0123456789") < value.length &&
               ksi_token_integer(value, &size)) {
        ksi_text_printf(key, "%lld", (long long)size);
    } else {
        ksi_text_add(key, value.start, value.length);
    }
    ksi_text_add(key, ",", 1);
}

static bool is_size(ksi_token value)
{
    return *value.start != '"';
}

/* Gives whether that changed anything. */
static bool move_forward(member *members, size_t from, size_t to)
{
    member moving = members[from];
    memmove(members + to + 1, members + to, (from - to) * sizeof *members);
    members[to] = moving;
    return from != to;
}

/* Sizes come before traits. Bare ones, as in 512x128, go by their order, which a tool that sorts
 * keys has changed. */
static ks_status restore_size_order(ksi_stored_record *entry, member *members, size_t count)
{
    bool moved = false;
    size_t place = 0;
    ksi_scanner scanner = {.at = entry->size_order ? entry->size_order : "[]"};
    for (bool more = ksi_scan_open(&scanner, '['); more; more = ksi_scan_next(&scanner, ']')) {
        member wanted = {.name = ksi_scan_value(&scanner)};
        size_t i = place;
        while (i < count && compare_members(&members[i], &wanted) != 0)
            i++;
        if (i < count && is_size(members[i].value))
            moved |= move_forward(members, i, place++);
    }
    for (size_t i = place; i < count; i++)
        if (is_size(members[i].value))
            moved |= move_forward(members, i, place++);
    if (!moved)
        return KS_OK;

    ksi_text text = {0};
    for (size_t i = 0; i < count; i++)
        ksi_text_printf(&text, "%c%.*s:%.*s", i ? ',' : '{', (int)members[i].name.length,
                        members[i].name.start, (int)members[i].value.length,
                        members[i].value.start);
    ksi_text_add(&text, "}", 1);
    free(entry->problem);
    return ksi_text_finish(&text, &entry->problem);
}

static ks_status make_problem_key(ksi_stored_record *entry, const member *in_order, size_t count)
{
    member members[MAX_FIELDS];
    memcpy(members, in_order, count * sizeof *members);
    qsort(members, count, sizeof *members, compare_members);

    ksi_text key = {0};
    key.failed = KSI_RESERVE(key.data, key.capacity, strlen(entry->problem)) != KS_OK;
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && compare_members(&members[i - 1], &members[i]) == 0) {
            free(key.data);
            return ksi_fail(KS_ERROR_FORMAT, "the problem gives %.*s twice",
                            (int)members[i].name.length, members[i].name.start);
        }
        print_key_member(&key, &members[i]);
    }
    return ksi_text_finish(&key, &entry->problem_key);
}

static ks_status settle_problem(ksi_stored_record *entry)
{
    member members[MAX_FIELDS];
    size_t count = 0;
    ksi_scanner scanner = {.at = entry->problem};
    for (bool more = ksi_scan_open(&scanner, '{'); more; more = ksi_scan_next(&scanner, '}')) {
        if (count == MAX_FIELDS)
            return ksi_fail(KS_ERROR_LIMIT, "a problem has at most %d fields", MAX_FIELDS);
        members[count].name = ksi_scan_name(&scanner);
        members[count++].value = ksi_scan_value(&scanner);
    }
    KSI_TRY(scanner.failed ? ksi_out_of_memory() : make_problem_key(entry, members, count));
    return restore_size_order(entry, members, count);
}

static ks_status create_entry(ksi_stored_record **entry)
{
    *entry = calloc(1, sizeof **entry);
    if (!*entry)
        return ksi_out_of_memory();
    (*entry)->refs = 1;
    return KS_OK;
}

static ks_status finish_entry(ks_status status, const char *source, ksi_stored_record **entry)
{
    if (status == KS_OK)
        status = settle_problem(*entry);
    free((*entry)->size_order);
    (*entry)->size_order = NULL;
    if (status == KS_OK)
        status = ksi_copy_string(source, &(*entry)->source);
    if (status != KS_OK) {
        ksi_stored_release(*entry);
        *entry = NULL;
    }
    return status;
}

ks_status ksi_stored_read(ksi_scanner *scanner, const char *source, ksi_stored_record **entry)
{
    KSI_TRY(create_entry(entry));
    ks_status status = read_fields(scanner, entry_fields, *entry, &(*entry)->unknown);
    for (size_t i = 0; status == KS_OK && i < (*entry)->leader_count; i++)
        if (isnan((*entry)->leaders[i].time_us) && !(*entry)->method.objective)
            status = ksi_fail(KS_ERROR_FORMAT, "a score needs an \"objective\", or \"time_us\"");
    return finish_entry(status, source, entry);
}

/* Takes over `json`. */
static void print_json(ksi_text *text, json_t *json)
{
    ksi_json_dump(text, json, JSON_COMPACT);
    json_decref(json);
}

static ks_status json_text(json_t *json, char **string)
{
    ksi_text text = {0};
    print_json(&text, json);
    return ksi_text_finish(&text, string);
}

/* Digits past these are noise, and would only lengthen the file. */
static double to_digits(double value, int digits)
{
    if (!isnormal(value) || fabs(value) < 1e-12)
        return value;
    double scale = pow(10, fmax(digits - ceil(log10(fabs(value))), 0));
    return round(value * scale) / scale;
}

static ks_status copy_record(const ksi_record *record, ksi_stored_record *entry)
{
    entry->source_hash = record->source_hash;
    entry->capability = record->capability;
    entry->sm_count = record->sm_count;
    entry->measured_at = record->measured_at;
    entry->method = record->method;
    entry->method.name = entry->method.objective = NULL;
    KSI_TRY(ksi_copy_string(record->method.name, (char **)&entry->method.name));
    KSI_TRY(ksi_copy_string(record->method.objective, (char **)&entry->method.objective));
    KSI_TRY(ksi_copy_string(record->problem.family->name, &entry->family));
    KSI_TRY(ksi_copy_string(record->gpu, &entry->gpu));
    KSI_TRY(json_text(ksi_problem_to_json(&record->problem), &entry->problem));

    entry->leaders = calloc(record->leader_count, sizeof *entry->leaders);
    if (!entry->leaders)
        return ksi_out_of_memory();
    entry->leader_count = record->leader_count;
    for (size_t i = 0; i < record->leader_count; i++) {
        const ksi_leader *from = &record->leaders[i];
        if (!(isfinite(from->time_us) && from->time_us > 0))
            return ksi_fail(KS_ERROR_ARGUMENT, "a stored time must be a positive number");
        bool scored = record->method.objective && isfinite(from->score);
        entry->leaders[i] = (ksi_stored_leader){
            .time_us = to_digits(from->time_us, 6),
            .spread = to_digits(from->spread, 2),
            .score = to_digits(scored ? from->score : from->time_us, 6),
        };
        KSI_TRY(json_text(ksi_config_to_json(&from->config), &entry->leaders[i].config));
    }
    return KS_OK;
}

ks_status ksi_stored_from_record(const ksi_record *record, const char *source,
                                 ksi_stored_record **entry)
{
    KSI_TRY(create_entry(entry));
    return finish_entry(copy_record(record, *entry), source, entry);
}

void ksi_stored_release(ksi_stored_record *entry)
{
    if (!entry || !ksi_unref(&entry->refs))
        return;
    for (size_t i = 0; i < entry->leader_count; i++) {
        free(entry->leaders[i].config);
        free(entry->leaders[i].unknown);
    }
    free(entry->leaders);
    free(entry->family);
    free(entry->gpu);
    free(entry->problem);
    free(entry->problem_key);
    free((char *)entry->method.name);
    free((char *)entry->method.objective);
    free(entry->source);
    free(entry->unknown);
    free(entry);
}

void ksi_print_timestamp(ksi_text *text, int64_t microseconds)
{
    int64_t fraction = (microseconds % MICROSECONDS + MICROSECONDS) % MICROSECONDS;
    time_t seconds = (microseconds - fraction) / MICROSECONDS;
    struct tm time = {0};
    gmtime_r(&seconds, &time);
    ksi_text_printf(text, "%04d-%02d-%02dT%02d:%02d:%02d.%06dZ", time.tm_year + 1900,
                    time.tm_mon + 1, time.tm_mday, time.tm_hour, time.tm_min, time.tm_sec,
                    (int)fraction);
}

static void print_string(ksi_text *text, const char *before, const char *string)
{
    ksi_text_add(text, before, strlen(before));
    print_json(text, json_string(string));
}

static void print_real(ksi_text *text, const char *name, double value)
{
    if (isfinite(value)) {
        ksi_text_printf(text, ",\"%s\":", name);
        ksi_text_real(text, value);
    }
}

static void print_count(ksi_text *text, const char *name, int32_t count)
{
    if (count > 0)
        ksi_text_printf(text, ",\"%s\":%d", name, count);
}

/* A single size has no order to lose. */
static void print_size_order(ksi_text *text, const char *problem)
{
    ksi_token names[MAX_FIELDS];
    size_t count = 0;
    ksi_scanner scanner = {.at = problem};
    for (bool more = ksi_scan_open(&scanner, '{'); more; more = ksi_scan_next(&scanner, '}')) {
        names[count] = ksi_scan_name(&scanner);
        count += is_size(ksi_scan_value(&scanner));
    }
    for (size_t i = 0; count > 1 && i < count; i++)
        ksi_text_printf(text, "%s%.*s%s", i ? "," : ",\"sizes\":[", (int)names[i].length,
                        names[i].start, i + 1 < count ? "" : "]");
}

void ksi_stored_print(ksi_text *text, const ksi_stored_record *entry)
{
    print_string(text, "{\"family\":", entry->family);
    print_string(text, ",\"gpu\":", entry->gpu);
    ksi_text_printf(text, ",\"problem\":%s,\"leaders\":[", entry->problem);
    for (size_t i = 0; i < entry->leader_count; i++) {
        const ksi_stored_leader *leader = &entry->leaders[i];
        ksi_text_printf(text, "%s{\"config\":%s", i ? "," : "", leader->config);
        print_real(text, "time_us", leader->time_us);
        print_real(text, "spread", leader->spread);
        print_real(text, "score", leader->score != leader->time_us ? leader->score : NAN);
        ksi_text_printf(text, "%s}", leader->unknown ? leader->unknown : "");
    }
    print_string(text, "],\"method\":", entry->method.name);
    if (entry->method.objective)
        print_string(text, ",\"objective\":", entry->method.objective);
    if (entry->method.maximize)
        ksi_text_printf(text, ",\"maximize\":true");
    print_size_order(text, entry->problem);
    print_count(text, "capability", entry->capability);
    print_count(text, "sm_count", entry->sm_count);
    print_count(text, "driver", entry->method.driver_version);
    print_count(text, "nvrtc", entry->method.nvrtc_version);
    if (entry->source_hash)
        ksi_text_printf(text, ",\"source_hash\":\"%016llx\"",
                        (unsigned long long)entry->source_hash);
    if (entry->measured_at) {
        ksi_text_printf(text, ",\"measured_at\":\"");
        ksi_print_timestamp(text, entry->measured_at);
        ksi_text_printf(text, "\"");
    }
    ksi_text_printf(text, "%s}", entry->unknown ? entry->unknown : "");
}

int ksi_stored_compare(const ksi_stored_record *a, const ksi_stored_record *b)
{
    int order = strcmp(a->family, b->family);
    if (order == 0)
        order = ksi_gpu_name_compare(a->gpu, b->gpu);
    if (order == 0)
        order = a->sm_count - b->sm_count;
    if (order == 0)
        order = strverscmp(a->problem_key, b->problem_key);
    return order ? order : ksi_method_compare(&a->method, &b->method);
}

/* A record as the results file has it, whether or not this build knows its family. */
#pragma once

#include "base/json.h"
#include "base/refs.h"
#include "results/record.h"
#include "results/scanner.h"

typedef struct ksi_stored_leader {
    char *config;           /* a JSON object */
    double time_us, spread; /* either may be NaN; the time only if there is an objective */
    double score;           /* the objective's value; time_us, unless the record names another */
    char *unknown;          /* NULL, or the members that this build does not know, as JSON */
} ksi_stored_leader;

/* Immutable, and owns its strings. What ksi_record has too means the same here. */
typedef struct ksi_stored_record {
    ksi_refs refs;
    char *family, *gpu;
    char *problem;     /* a JSON object, with the sizes in the family's order */
    char *size_order;  /* only while it is read: a JSON array of names, or NULL */
    char *problem_key; /* the same for every spelling of the problem */
    uint64_t source_hash;
    int32_t capability, sm_count;
    ksi_method method;
    int64_t measured_at;
    char *source;
    char *unknown;

    ksi_stored_leader *leaders; /* best first; at least one */
    size_t leader_count;
} ksi_stored_record;

ks_status ksi_stored_read(ksi_scanner *scanner, const char *source, ksi_stored_record **entry);
ks_status ksi_stored_from_record(const ksi_record *record, const char *source,
                                 ksi_stored_record **entry);
void ksi_stored_release(ksi_stored_record *entry);

/* As one line of JSON, without its newline. */
void ksi_stored_print(ksi_text *text, const ksi_stored_record *entry);

/* Orders by key: family, GPU, problem, method and objective. */
int ksi_stored_compare(const ksi_stored_record *a, const ksi_stored_record *b);

/* As 2026-01-31T12:00:00.000000Z. */
void ksi_print_timestamp(ksi_text *text, int64_t microseconds);

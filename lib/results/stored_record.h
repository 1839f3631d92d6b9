/* A record as the results file has it, whether or not this build knows its family. */
#pragma once

#include "base/packed_object.h"
#include "base/refs.h"
#include "results/record.h"

typedef struct ksi_stored_leader {
    ksi_packed_object *config;
    double time_us, spread; /* either may be NaN; the time only if there is an objective */
    double score;           /* the objective's value; time_us, unless the record names another */
    char *unknown;          /* NULL, or the members that this build does not know, as JSON text */
} ksi_stored_leader;

/* Immutable, and owns what it points to. Members that ksi_record has too mean the same here. */
typedef struct ksi_stored_record {
    ksi_refs refs;
    char *family, *gpu;
    const ks_family *builtin; /* NULL for a user's kernel */
    json_t *problem;   /* as the file spells it, but with the sizes first and in their order */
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

ks_status ksi_stored_from_json(json_t *json, const char *source, ksi_stored_record **stored);
ks_status ksi_stored_from_record(const ksi_record *record, const char *source,
                                 ksi_stored_record **stored);
void ksi_stored_release(ksi_stored_record *stored);

/* As one line of JSON, without its newline. */
void ksi_stored_print(ksi_text *text, const ksi_stored_record *stored);

/* Orders by key: family, GPU, problem, method and objective. */
int ksi_stored_compare(const ksi_stored_record *a, const ksi_stored_record *b);

#include "output_file.h"

#include <float.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

/* Looks only at the first bytes, so that a damaged file or one of a later version counts too.
 * Gzipped JSON is taken for a recording, unless it begins like `text`: then it is an earlier
 * export. */
static bool may_hold_measurements(const char *path, const char *text)
{
    enum { SAME_START = 32 };
    static char start[1 << 16];
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return false;
    int length = gzread(file, start, sizeof start - 1);
    bool is_gzipped = !gzdirect(file);
    gzclose(file);
    start[length < 0 ? 0 : length] = '\0';
    if (is_gzipped && (length <= 0 || (*start == '{' && strncmp(start, text, SAME_START) != 0)))
        return true;
    return strstr(start, "\"kernelselect-results\"") || strstr(start, "\"kernelselect-trial-log\"");
}

static bool keeps_every_record(const char *text, const char *path)
{
    ks_results *before = NULL, *after = NULL;
    char *changes = NULL;
    size_t lost = 1;
    const ks_results_options old = {KS_RESULTS_OPTIONS_INIT, .read_only = &path,
                                    .read_only_count = 1, .without_shipped = true};
    const ks_results_options new = {KS_RESULTS_OPTIONS_INIT, .buffer = text,
                                    .buffer_size = strlen(text), .without_shipped = true};
    const ks_diff_options any_time = {KS_DIFF_OPTIONS_INIT, .noise = DBL_MAX};
    bool compared = ks_results_open(&old, &before) == KS_OK &&
                    ks_results_open(&new, &after) == KS_OK &&
                    ks_results_diff(before, after, &any_time, &changes, &lost) == KS_OK;
    ks_text_release(changes);
    ks_results_release(before);
    ks_results_release(after);
    return compared && lost == 0;
}

static void protect_measurements(const char *path, list files, const char *text)
{
    struct stat output, source;
    if (stat(path, &output) != 0 || !S_ISREG(output.st_mode) || output.st_size == 0)
        return;
    for (size_t i = 0; i < files.count; i++)
        if (stat(files.items[i], &source) == 0 && source.st_dev == output.st_dev &&
            source.st_ino == output.st_ino)
            misuse("--output names %s, which is being exported", files.items[i]);
    if (may_hold_measurements(path, text) && !keeps_every_record(text, path))
        misuse("--output names %s, whose measurements would be lost", path);
}

void write_output(const char *path, list sources, const char *text)
{
    if (!path) {
        fputs(text, stdout);
        return;
    }
    protect_measurements(path, sources, text);
    must(ks_write_file(path, text, strlen(text)));
}

/* The text that the compiler gets: the user's source, between what the library adds to it. */
#include <ctype.h>
#include <stdlib.h>

#include "base/embedded.h"
#include "base/file.h"
#include "base/hash.h"
#include "families/custom/family.h"
#include "families/custom/standard_headers.h"

/* The file that NVRTC's messages name for an error in the kernel's name. */
#define ENTRY_FILE "__nv_name_map"

ksi_source_text ksi_custom_source_text(const ksi_custom_family *custom)
{
    return (ksi_source_text){
        .code = json_string_value(ksi_custom_blob(custom, custom->kernel, "source")),
        .has_file = json_object_get(custom->kernel, "file") != NULL,
        .options = json_object_get(custom->kernel, "options"),
        .include_dirs = json_object_get(custom->kernel, "include_dirs"),
        .family = &custom->family,
    };
}

/* Whether a file of the user's is what an #include of that name, or a message's path, means. */
static bool is_users_header(const ksi_source_stamp *stamp, const char *name, size_t length)
{
    for (size_t i = 0; i < stamp->header_count; i++) {
        const char *path = stamp->headers[i].path, *end = path + strlen(path);
        if ((size_t)(end - path) >= length && memcmp(end - length, name, length) == 0 &&
            (end - length == path || *(end - length - 1) == '/'))
            return true;
    }
    return false;
}

static bool is_in_name(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

/* What follows the directive `word` on that line, or NULL. */
static const char *after_directive(const char *line, const char *word)
{
    line += strspn(line, " \t");
    if (*line++ != '#')
        return NULL;
    line += strspn(line, " \t");
    if (strncmp(line, word, strlen(word)) != 0)
        return NULL;
    line += strlen(word);
    return line + strspn(line, " \t");
}

/* If the line includes a header that is not the user's, gives the end of its name; else NULL. */
static const char *after_library_include(const ksi_source_stamp *stamp, const char *line)
{
    const char *opener = after_directive(line, "include");
    if (!opener || (*opener != '<' && *opener != '"'))
        return NULL;
    const char *name = opener + 1;
    size_t length = strcspn(name, "\">\r\n");
    bool is_closed = name[length] == '"' || name[length] == '>';
    return is_closed && !is_users_header(stamp, name, length) ? name + length + 1 : NULL;
}

/* Defined where the source itself has defined or undefined a parameter's name. Only the
 * preprocessor knows whether such a line lies in a branch that is skipped. */
#define TAKEN_OVER "KS_TAKEN_OVER_"

static void print_macros(ksi_text *text, const ks_family *family, bool defines)
{
    for (size_t i = 0; i < family->parameter_count; i++) {
        const char *name = family->parameters[i].name;
        ksi_text_printf(text, "#ifndef " TAKEN_OVER "%s\n", name);
        if (defines)
            ksi_text_printf(text, "#define %s " KSI_PARAMETER_PREFIX "%s\n#endif\n", name, name);
        else
            ksi_text_printf(text, "#undef %s\n#endif\n", name);
    }
}

/* CUB and others use names such as BLOCK_THREADS and tile_size themselves, so the parameters'
 * macros are undefined while such a header is read. NVRTC has no working #pragma push_macro. */
static void print_shielded(ksi_text *text, const ks_family *family, const char *include,
                           size_t length, long number)
{
    print_macros(text, family, false);
    ksi_text_printf(text, "#line %ld\n%.*s\n", number, (int)length, include);
    print_macros(text, family, true);
}

/* The parameter whose name this line defines or undefines, or NULL. */
static const char *taken_over(const ks_family *family, const char *line)
{
    const char *word = after_directive(line, "undef");
    word = word ? word : after_directive(line, "define");
    for (size_t i = 0; word && i < family->parameter_count; i++) {
        const char *name = family->parameters[i].name;
        if (strncmp(word, name, strlen(name)) == 0 && !is_in_name(word[strlen(name)]))
            return name;
    }
    return NULL;
}

/* The source's lines keep their numbers. A #line is not obeyed where an #if skips it, so it is
 * repeated after each #else, #elif and #endif. */
static void print_source(ksi_text *text, const ks_family *family, const ksi_source_stamp *stamp,
                         const char *code)
{
    long number = 1;
    bool is_shifted = false;
    print_macros(text, family, true);
    ksi_text_printf(text, "#line 1\n");
    for (const char *line = code; *line; number++) {
        const char *taken = taken_over(family, line), *rest = after_library_include(stamp, line);
        if (taken)
            ksi_text_printf(text, "#define " TAKEN_OVER "%s\n", taken);
        if (rest) {
            print_shielded(text, family, line, (size_t)(rest - line), number);
            line = rest;
        }
        if (taken || rest) {
            ksi_text_printf(text, "#line %ld\n", number);
            is_shifted = true;
        }
        size_t length = strcspn(line, "\n");
        ksi_text_printf(text, "%.*s\n", (int)length, line);

        const char *stated = after_directive(line, "line");
        bool ends_branch = after_directive(line, "el") || after_directive(line, "endif");
        if (stated && isdigit((unsigned char)*stated))
            number = (long)(strtoul(stated, NULL, 10) % INT32_MAX) - 1;
        else if (is_shifted && ends_branch && !memchr(line, '\\', length))
            ksi_text_printf(text, "#line %ld\n", number + 1);
        line += length + (line[length] == '\n');
    }
}

ks_status ksi_write_program(const ks_family *family, const char *code,
                            const ksi_source_stamp *stamp, ksi_program *program)
{
    program->header_set = 0;
    for (size_t i = 0; ksi_standard_headers[i].name; i++) {
        const char *name = ksi_standard_headers[i].name;
        program->header_set |= (uint64_t)!is_users_header(stamp, name, strlen(name)) << i;
    }

    ksi_text text = {0};
    ksi_text_printf(&text, "%s", ksi_embedded("signature.cuh")->text);
    print_source(&text, family, stamp, code);
    ksi_text_printf(&text, "\n#ifndef " KSI_NO_SIGNATURE "\nKS_RECORD_SIGNATURE(%s)\n#endif\n",
                    program->entry);
    KSI_TRY(ksi_text_finish(&text, &program->text));
    program->text_hash = ksi_hash_standard_headers(ksi_hash_string(KSI_HASH_START, program->text));
    return KS_OK;
}

static bool has_word(const char *start, const char *end, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = start; (at = strstr(at, word)) && at < end; at++)
        if ((at == start || !is_in_name(at[-1])) && !is_in_name(at[length]))
            return true;
    return false;
}

/* The message reads "NAME does not compile: PATH(LINE): error: ...", and then quotes that line. */
void ksi_custom_explain_compile_error(const ks_family *family)
{
    static const char lead[] = " does not compile: ";
    const char *message = ks_last_error(), *path = strstr(message, lead);
    const char *quote = strchr(message, '\n');
    if (!path || !quote)
        return;
    size_t name_length = (size_t)(path - message);
    path += strlen(lead);
    size_t length = strcspn(path, "(\n");
    if (strncmp(path, ENTRY_FILE "(", length + 1) == 0) {
        const char *error = path + strcspn(path, " \n");
        ksi_set_message("%.*s%.*s\n  The entry must name exactly one kernel of the source, with "
                        "its namespace and its template arguments.",
                        (int)(path - 1 - message), message, (int)(quote - error), error);
        return;
    }
    const char *host_code = strstr(path, "host functions are not allowed");
    if (host_code && host_code < quote) {
        ksi_set_message("%.*s\n  Only device code is compiled. Put host code under "
                        "#ifndef kernel_tuner.%s",
                        (int)(quote - message), message, quote);
        return;
    }
    const char *quoted = quote + strspn(quote, "\n ");
    if (ksi_bom_length(quoted, strlen(quoted)) > 0) {
        ksi_set_message("%.*s\n  NVRTC refuses a header that starts with a byte-order mark. Save "
                        "it as UTF-8 without one.%s",
                        (int)(quote - message), message, quote);
        return;
    }
    bool is_in_source = length == name_length && memcmp(path, message, length) == 0;
    if (*path != '/' || is_in_source || is_users_header(&ksi_custom(family)->source, path, length))
        return;

    for (size_t i = 0; i < family->parameter_count; i++) {
        const char *name = family->parameters[i].name;
        if (has_word(quote, strchrnul(quote + 1, '\n'), name)) {
            ksi_set_message("%.*s\n  The macro of the parameter %s clashes with a name in that "
                            "header. Rename the parameter, or include the header at the top of "
                            "the kernel's own source.%s",
                            (int)(quote - message), message, name, quote);
            return;
        }
    }
}

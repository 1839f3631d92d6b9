#include "model/cause.h"

#include <string.h>

#include "base/text.h"

static const char digits[] = "0123456789";
static const char word_letters[] =
    "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The length of the number or mangled name that `text` starts with, or 0. */
static size_t measure_particular(const char *text)
{
    const char *at = text + (*text == '-');
    size_t word = strspn(at, word_letters);
    if (starts_with(at, "_Z") || (word == 3 && (starts_with(at, "nan") || starts_with(at, "inf"))))
        return (size_t)(at - text) + word;
    if (strspn(at, digits) == 0)
        return 0;

    /* A fraction or an exponent goes on where a digit follows its point or sign. */
    at += word;
    while (*at && strchr(".+-", *at) && strspn(at + 1, digits) > 0)
        at += 1 + strspn(at + 1, word_letters);
    return (size_t)(at - text);
}

ks_status ksi_cause_of(const char *failure, char **cause)
{
    ksi_text text = {0};
    for (const char *at = failure; *at && *at != '\n';) {
        size_t particular = measure_particular(at), word = strspn(at, word_letters);
        size_t length = particular ? particular : word ? word : 1;
        ksi_text_add(&text, particular ? "#" : at, particular ? 1 : length);
        at += length;
    }
    return ksi_text_finish(&text, cause);
}

/* A configuration's text. The input is read as one, and it is also made a parameter's value, which
 * must survive the way to text and back. */
#include "model/config.h"
#include "fuzz.h"

static void read_back(const ks_config *config)
{
    char *printed;
    ks_config again;
    REQUIRE(ks_config_text(config, &printed) == KS_OK);
    REQUIRE(ksi_config_parse(config->family, printed, NULL, &again) == KS_OK);
    REQUIRE(ksi_config_equal(config, &again));
    ks_text_release(printed);
}

/* Here the text may name another kernel than its base has, and leave parameters out. */
static void parse_built_in(const char *text)
{
    ks_family *family;
    ks_config base, parsed;
    REQUIRE(ks_family_builtin("gemm", &family) == KS_OK);
    REQUIRE(ksi_config_parse(family, "kernel=hopper,band=4", NULL, &base) == KS_OK);
    if (ksi_config_parse(family, text, &base, &parsed) == KS_OK)
        read_back(&parsed);
    ks_family_release(family);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    const ks_value values[] = {KSI_STRING(text), KSI_STRING("pair<int,int>"), KSI_INTEGER(16)};
    ks_description *description;
    ks_family *family = NULL;
    REQUIRE(ks_description_create("toy", &description) == KS_OK);
    if (ks_description_add_parameter(description, "a", values, 3, NULL) == KS_OK &&
        ks_description_add_parameter(description, "b", values, 3, NULL) == KS_OK &&
        ks_family_create(description, &family) == KS_OK) {
        ks_config first = {.family = family}, parsed;
        read_back(&first);
        if (ksi_config_parse(family, text, &first, &parsed) == KS_OK)
            read_back(&parsed);
    }
    ks_family_release(family);
    ks_description_release(description);
    parse_built_in(text);
    free(text);
    return 0;
}

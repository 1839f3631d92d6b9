/* From text to a tree, by recursive descent. Once parsing has failed, every token reads as the
 * end, so that callers unwind without a check at each step. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "expression/tree.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

typedef enum token_kind { END, NUMBER, STRING, WORD, SYMBOL } token_kind;
typedef enum contents { ONE_ITEM, ITEMS, COMPREHENSION } contents;

typedef struct parser {
    ksi_expression *expression;
    size_t node_count;
    ksi_node spare; /* stands in for every node after a failure */
    ks_status status;
    int nesting;

    token_kind token;
    uint32_t offset, length;

    ksi_resolve_fn *resolve;
    void *user;
    const char *locals[KSI_MAX_LOCALS];
} parser;

/* From the loosest to the tightest. */
typedef enum level {
    OR,
    AND,
    NOT,
    COMPARISON,
    BIT_OR,
    XOR,
    BIT_AND,
    SHIFT,
    SUM,
    PRODUCT,
    SIGN
} level;

static const struct {
    const char *spelling;
    level level;
    ksi_operator meaning;
} operators[] = {
    {"or", OR, KSI_OP_OR},
    {"and", AND, KSI_OP_AND},
    {"not", NOT, KSI_OP_NOT},
    {"==", COMPARISON, KSI_OP_EQUAL},
    {"!=", COMPARISON, KSI_OP_UNEQUAL},
    {"<", COMPARISON, KSI_OP_LESS},
    {"<=", COMPARISON, KSI_OP_LESS_OR_EQUAL},
    {">", COMPARISON, KSI_OP_GREATER},
    {">=", COMPARISON, KSI_OP_GREATER_OR_EQUAL},
    {"in", COMPARISON, KSI_OP_IN},
    {"not", COMPARISON, KSI_OP_NOT_IN},
    {"|", BIT_OR, KSI_OP_BIT_OR},
    {"^", XOR, KSI_OP_BIT_XOR},
    {"&", BIT_AND, KSI_OP_BIT_AND},
    {"<<", SHIFT, KSI_OP_SHIFT_LEFT},
    {">>", SHIFT, KSI_OP_SHIFT_RIGHT},
    {"+", SUM, KSI_OP_ADD},
    {"-", SUM, KSI_OP_SUBTRACT},
    {"*", PRODUCT, KSI_OP_MULTIPLY},
    {"/", PRODUCT, KSI_OP_DIVIDE},
    {"//", PRODUCT, KSI_OP_FLOOR_DIVIDE},
    {"%", PRODUCT, KSI_OP_MODULO},
    {"+", SIGN, KSI_OP_PLUS},
    {"-", SIGN, KSI_OP_NEGATE},
    {"~", SIGN, KSI_OP_INVERT},
};

ks_status ksi_expression_fail(const char *text, size_t offset, ks_status status, const char *cause)
{
    enum { SHOWN = 120 };
    size_t start = offset > SHOWN ? offset - SHOWN / 2 : 0;
    return ksi_fail(status, "column %zu of \"%s%.*s%s\": %s", offset + 1, start ? "..." : "", SHOWN,
                    text + start, strlen(text + start) > SHOWN ? "..." : "", cause);
}

static ksi_node *fail_at(parser *p, uint32_t offset, ks_status status, const char *cause)
{
    if (p->status == KS_OK)
        p->status = ksi_expression_fail(p->expression->text, offset, status, cause);
    p->token = END;
    p->length = 0;
    return &p->spare;
}

static ksi_node *fail(parser *p, const char *cause)
{
    return fail_at(p, p->offset, KS_ERROR_FORMAT, cause);
}

static ksi_node *fail_about(parser *p, uint32_t offset, const char *before, const char *word)
{
    char cause[160];
    snprintf(cause, sizeof cause, "%s \"%.80s\"", before, word);
    return fail_at(p, offset, KS_ERROR_FORMAT, cause);
}

static bool is_one_of(char character, const char *set)
{
    return character != '\0' && strchr(set, character);
}

static size_t number_length(const char *start)
{
    size_t length = strspn(start, DIGITS "_.");
    if (is_one_of(start[length], "eE") && is_one_of(start[length + 1], "+-"))
        length += 2;
    return length + strspn(start + length, DIGITS LETTERS);
}

/* Takes a string's quotes in, or gives 0 if it is not closed. */
static size_t string_length(const char *start)
{
    for (size_t i = 1; start[i]; i++) {
        if (start[i] == start[0])
            return i + 1;
        i += start[i] == '\\' && start[i + 1];
    }
    return 0;
}

static void advance(parser *p)
{
    if (p->status != KS_OK)
        return;
    p->offset += p->length;
    p->offset += strspn(p->expression->text + p->offset, " \t\r\n");
    const char *start = p->expression->text + p->offset;

    if (is_one_of(start[start[0] == '.'], DIGITS)) {
        p->token = NUMBER;
        p->length = number_length(start);
    } else if (is_one_of(*start, LETTERS)) {
        p->token = WORD; /* with dots, as in math.ceil and in the names of counters */
        p->length = strspn(start, LETTERS DIGITS ".");
    } else if (is_one_of(*start, "'\"")) {
        p->token = STRING;
        p->length = string_length(start);
        if (p->length == 0)
            fail(p, "this string is not closed");
    } else if (*start == '\0') {
        p->token = END;
        p->length = 0;
    } else {
        bool doubled = is_one_of(*start, "*/<>&|") && start[1] == *start;
        p->token = SYMBOL;
        p->length = doubled || (is_one_of(*start, "=!<>") && start[1] == '=') ? 2 : 1;
    }
}

static bool sees(const parser *p, const char *spelling)
{
    return p->length == strlen(spelling) &&
           memcmp(p->expression->text + p->offset, spelling, p->length) == 0;
}

static bool accept(parser *p, const char *spelling)
{
    bool seen = sees(p, spelling);
    if (seen)
        advance(p);
    return seen;
}

/* Suggests Python's operator where the text has C's. */
static ksi_node *fail_unexpected(parser *p, const char *cause)
{
    if (sees(p, "&&") || sees(p, "||") || sees(p, "!"))
        return fail(p, "write and, or and not, as in Python");
    return fail(p, sees(p, "=") ? "write == to compare" : cause);
}

static void expect(parser *p, const char *spelling)
{
    char cause[32];
    if (accept(p, spelling))
        return;
    snprintf(cause, sizeof cause, "expected \"%s\"", spelling);
    fail_unexpected(p, cause);
}

/* Each node stands for a byte of the text that no other does, so there is always room. */
static ksi_node *new_node(parser *p, ksi_node_kind kind, uint32_t offset, ksi_node *child)
{
    if (p->status != KS_OK)
        return &p->spare;
    ksi_node *node = &p->expression->nodes[p->node_count++];
    *node = (ksi_node){.kind = kind, .offset = offset, .child = child};
    return node;
}

static void nest(parser *p)
{
    if (++p->nesting > KSI_MAX_EXPRESSION_NESTING)
        fail_at(p, p->offset, KS_ERROR_LIMIT, "it is nested deeper than the limit of 64");
}

static ksi_node *parse_expression(parser *p);
static ksi_node *parse_level(parser *p, level wanted);

static ksi_node *take_constant(parser *p, ksi_datum constant)
{
    ksi_node *node = new_node(p, KSI_NODE_CONSTANT, p->offset, NULL);
    node->constant = constant;
    advance(p);
    return node;
}

static ksi_node *parse_number(parser *p)
{
    char digits[64] = {0}, *end;
    if (p->length >= sizeof digits)
        return fail(p, "this number has too many digits");
    for (size_t from = 0, to = 0; from < p->length; from++)
        if (p->expression->text[p->offset + from] != '_')
            digits[to++] = p->expression->text[p->offset + from];

    errno = 0;
    int64_t integer = strtoll(digits, &end, is_one_of(digits[1], "xX") ? 16 : 10);
    if (*end == '\0')
        return errno ? fail(p, ksi_integer_overflow) : take_constant(p, ksi_integer_datum(integer));
    double real;
    return ksi_parse_real(digits, &real) ? take_constant(p, ksi_real_datum(real))
                                         : fail(p, "this is not a number");
}

static ksi_node *parse_string(parser *p)
{
    const char *quoted = p->expression->text + p->offset;
    char *string = p->expression->words + p->offset + 1;
    uint32_t count = 0;
    for (size_t i = 1; i + 1 < p->length; i++) {
        if (quoted[i] == '\\' && !is_one_of(quoted[++i], "\\'\""))
            return fail(p, "only quotes and backslashes can be escaped");
        string[count++] = quoted[i];
    }
    return take_constant(p, (ksi_datum){KSI_DATUM_STRING, count, .string = string});
}

static const char *parse_name(parser *p)
{
    static const char *const keywords[] = {"and", "else", "for", "if", "in", "lambda", "not", "or"};
    bool is_name = p->token == WORD;
    for (size_t i = 0; i < KSI_COUNT(keywords); i++)
        is_name &= !sees(p, keywords[i]);
    if (!is_name) {
        fail_unexpected(p, "expected a name or a value");
        return "";
    }
    const char *name =
        memcpy(p->expression->words + p->offset, p->expression->text + p->offset, p->length);
    advance(p);
    return name;
}

static ksi_node *parse_comprehension(parser *p, ksi_node *item)
{
    ksi_node *comprehension = new_node(p, KSI_NODE_COMPREHENSION, p->offset, item);
    int outer_nesting = p->nesting;
    for (ksi_node *last = item; sees(p, "for") || sees(p, "if"); last = last->next) {
        ksi_node *clause =
            new_node(p, sees(p, "for") ? KSI_NODE_FOR : KSI_NODE_IF, p->offset, NULL);
        last->next = clause;
        advance(p);
        nest(p);
        if (clause->kind == KSI_NODE_FOR) {
            clause->name = parse_name(p);
            expect(p, "in");
        }
        clause->child = parse_level(p, OR);
    }
    p->nesting = outer_nesting;
    return comprehension;
}

/* What brackets hold: items between commas, or a comprehension. Gives the first node. */
static ksi_node *parse_items(parser *p, const char *closer, contents *found)
{
    ksi_node *first = NULL;
    *found = sees(p, closer) ? ITEMS : ONE_ITEM;
    for (ksi_node **link = &first; !sees(p, closer); link = &(*link)->next) {
        *link = parse_expression(p);
        if (*found == ONE_ITEM && sees(p, "for")) {
            first = parse_comprehension(p, first);
            *found = COMPREHENSION;
        }
        if (*found == COMPREHENSION || !accept(p, ","))
            break;
        *found = ITEMS;
    }
    expect(p, closer);
    return first;
}

static ksi_node *parse_call(parser *p, uint32_t offset, const char *name)
{
    const ksi_function *function = ksi_find_function(name);
    if (!function)
        return fail_about(p, offset, "there is no function", name);
    contents found;
    ksi_node *call = new_node(p, KSI_NODE_CALL, offset, parse_items(p, ")", &found));
    call->function = function;

    size_t count = 0;
    for (ksi_node *argument = call->child; p->status == KS_OK && argument;
         argument = argument->next)
        count++;
    if (count < function->fewest_arguments || count > function->most_arguments)
        return fail_about(p, offset, "wrong number of arguments for", name);
    return call;
}

static ksi_node *parse_atom(parser *p)
{
    uint32_t offset = p->offset;
    contents found;
    if (p->token == NUMBER)
        return parse_number(p);
    if (p->token == STRING)
        return parse_string(p);
    if (sees(p, "True") || sees(p, "true") || sees(p, "False") || sees(p, "false"))
        return take_constant(p, ksi_boolean_datum(p->length == strlen("True")));
    if (accept(p, "(")) {
        ksi_node *items = parse_items(p, ")", &found);
        return found == ITEMS ? new_node(p, KSI_NODE_LIST, offset, items) : items;
    }
    if (accept(p, "[")) {
        ksi_node *items = parse_items(p, "]", &found);
        return found == COMPREHENSION ? items : new_node(p, KSI_NODE_LIST, offset, items);
    }

    const char *name = parse_name(p);
    if (accept(p, "("))
        return parse_call(p, offset, name);
    ksi_node *variable = new_node(p, KSI_NODE_VARIABLE, offset, NULL);
    variable->name = name;
    return variable;
}

static ksi_node *join(ksi_node *operand, ksi_operator joint, uint32_t offset)
{
    operand->joint = joint;
    operand->joint_offset = offset;
    return operand;
}

/* Indexes, then a power, whose exponent takes in any further powers. */
static ksi_node *parse_power(parser *p)
{
    ksi_node *first = parse_atom(p), *last = first;
    for (uint32_t offset = p->offset; accept(p, "["); offset = p->offset) {
        last = last->next = join(parse_expression(p), KSI_OP_INDEX, offset);
        expect(p, "]");
    }
    uint32_t offset = p->offset;
    if (accept(p, "**")) {
        nest(p);
        last = last->next = join(parse_level(p, SIGN), KSI_OP_POWER, offset);
        p->nesting--;
    }
    return last == first ? first : new_node(p, KSI_NODE_ARITHMETIC, first->offset, first);
}

static bool accept_operator(parser *p, level wanted, ksi_operator *meaning, uint32_t *offset)
{
    *offset = p->offset;
    for (size_t i = 0; i < KSI_COUNT(operators); i++) {
        if (operators[i].level == wanted && accept(p, operators[i].spelling)) {
            *meaning = operators[i].meaning;
            if (*meaning == KSI_OP_NOT_IN)
                expect(p, "in");
            return true;
        }
    }
    return false;
}

static ksi_node *parse_level(parser *p, level wanted)
{
    ksi_operator meaning;
    uint32_t offset;
    if (wanted == NOT || wanted == SIGN) {
        if (!accept_operator(p, wanted, &meaning, &offset))
            return wanted == NOT ? parse_level(p, COMPARISON) : parse_power(p);
        nest(p);
        ksi_node *operand = join(parse_level(p, wanted), meaning, offset);
        p->nesting--;
        return new_node(p, KSI_NODE_UNARY, offset, operand);
    }

    ksi_node *first = parse_level(p, wanted + 1), *last = first;
    while (accept_operator(p, wanted, &meaning, &offset))
        last = last->next = join(parse_level(p, wanted + 1), meaning, offset);
    ksi_node_kind kind = wanted <= AND          ? KSI_NODE_LOGIC
                         : wanted == COMPARISON ? KSI_NODE_COMPARISON
                                                : KSI_NODE_ARITHMETIC;
    return last == first ? first : new_node(p, kind, first->offset, first);
}

static ksi_node *parse_expression(parser *p)
{
    nest(p);
    ksi_node *node = parse_level(p, OR);
    if (accept(p, "if")) {
        ksi_node *condition = node->next = parse_level(p, OR);
        expect(p, "else");
        condition->next = parse_expression(p);
        node = new_node(p, KSI_NODE_CONDITIONAL, node->offset, node);
    }
    p->nesting--;
    return node;
}

/* A pass of its own, since a comprehension uses its variables before it declares them. */
static void bind_names(parser *p, ksi_node *node, int local_count)
{
    if (node->kind == KSI_NODE_VARIABLE) {
        node->slot = local_count - 1;
        while (node->slot >= 0 && strcmp(p->locals[node->slot], node->name) != 0)
            node->slot--;
        if (node->slot >= 0)
            node->kind = KSI_NODE_LOCAL;
        else if (!p->resolve || (node->slot = p->resolve(p->user, node->name)) < 0)
            fail_about(p, node->offset, "unknown name", node->name);
        return;
    }
    ksi_node *item = node->kind == KSI_NODE_COMPREHENSION ? node->child : NULL;
    for (ksi_node *child = item ? item->next : node->child; child; child = child->next) {
        bind_names(p, child, local_count);
        if (child->kind == KSI_NODE_FOR && local_count == KSI_MAX_LOCALS) {
            fail_at(p, child->offset, KS_ERROR_LIMIT, "more than 8 loops are nested");
        } else if (child->kind == KSI_NODE_FOR) {
            child->slot = local_count++;
            p->locals[child->slot] = child->name;
        }
    }
    if (item)
        bind_names(p, item, local_count);
}

ks_status ksi_expression_compile(const char *text, ksi_resolve_fn *resolve, void *user,
                                 ksi_expression **expression)
{
    *expression = NULL;
    size_t length = strlen(text);
    if (length > KSI_MAX_EXPRESSION_BYTES)
        return ksi_fail(KS_ERROR_LIMIT, "an expression is longer than the limit of %d bytes",
                        KSI_MAX_EXPRESSION_BYTES);
    ksi_expression *compiled =
        calloc(1, sizeof *compiled + length * sizeof(ksi_node) + 2 * (length + 1));
    if (!compiled)
        return ksi_out_of_memory();
    compiled->text = memcpy(&compiled->nodes[length], text, length + 1);
    compiled->words = compiled->text + length + 1;

    parser p = {.expression = compiled, .resolve = resolve, .user = user};
    advance(&p);
    ksi_node *root = parse_expression(&p);
    if (p.token != END)
        fail_unexpected(&p, "expected an operator");
    if (p.status == KS_OK)
        bind_names(&p, root, 0);
    if (p.status != KS_OK) {
        free(compiled);
        return p.status;
    }
    compiled->root = root;
    *expression = compiled;
    return KS_OK;
}

void ksi_expression_destroy(ksi_expression *expression)
{
    free(expression);
}

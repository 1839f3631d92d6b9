#include "base/status.h"
#include "families/builtin.h"
#include "scratch.h"

static ks_status load(const char *text, ks_workload **workload)
{
    write_file("shapes.csv", text);
    return ks_workload_load(ksi_layernorm_family(), "shapes.csv", workload);
}

static void assert_item(const ks_workload *workload, size_t index, const char *problem,
                        double weight, const char *class_name)
{
    char *text;
    assert_ok(ks_problem_text(ks_workload_problems(workload)[index], &text));
    assert_string_equal(text, problem);
    assert_true(ks_workload_weights(workload)[index] == weight);
    assert_string_equal(ks_workload_class(workload, index), class_name);
    ks_text_release(text);
}

TEST(every_way_of_saving_gives_the_same_workload)
{
    const char *const files[] = {
        "rows,cols,dtype,weight,class\n8,4096,f16,2.5,\"a, \"\"b\"\"\"\n16,128,bf16,,\n",
        "\xEF\xBB\xBFRows;COLS;dtype;Weight;class\r\n8;4096.0;FP16;2,5;a, \"b\"\r\n16;128;bfloat16",
        "Shapes of May\r\r rows \tcols\tdtype\tweight\tclass\tnote\r8\t4096\thalf\t2.5\ta, "
        "\"b\"\t\"x\ny\"\r"
        "\t\t\r16\t128\tbf16\r",
        "Layer, block;rows;cols;dtype;weight;class\n1;8;4096;f16;2,5;a, \"b\"\n2;16;128;bf16\n",
        "rows,\tcols,\tdtype,\tweight,class\n8,\t4096,\tf16,\t2.5,\"a, "
        "\"\"b\"\"\"\n16,\t128,\tbf16\n",
        "# rows, cols\n\"class\",\"rows\",\"cols\",\"dtype\",\"weight\",,\n\"a, \"\"b\"\"\", 8, "
        "4096, f16, 2.5,,\n"
        "class,rows,cols,dtype,weight\n# a remark\n,16,128,bf16,1\n,,,,\n",
    };
    for (size_t i = 0; i < KSI_COUNT(files); i++) {
        ks_workload *workload;
        assert_ok(load(files[i], &workload));
        assert_int_equal(ks_workload_count(workload), 2);
        assert_item(workload, 0, "rows=8,cols=4096,dtype=f16", 2.5, "a, \"b\"");
        assert_item(workload, 1, "rows=16,cols=128,dtype=bf16", 1, "");
        assert_null(ks_workload_class(workload, 2));
        ks_workload_release(workload);
    }
}

TEST(a_fault_is_named_with_its_line)
{
    const struct {
        const char *text, *cause;
    } files[] = {
        {"", "no header row names a size of layernorm"},
        {"rows,cols,rows\n", "names rows twice"},
        {"rows,cols,Rows\n8,8,16\n", "names Rows twice"},
        {"rows,cols\n\n8,\n", "shapes.csv:3: a problem of layernorm needs its size cols"},
        {"rows,cols\n8,4,096\n", "shapes.csv:2: the row has 3 fields"},
        {"rows;cols\n8;1.000\n", "ambiguous"},
        {"rows,cols,weight\n8,8,\"1,500\"\n", "ambiguous"},
        {"rows\tcols\tweight\n8\t8\t1.900\n", "ambiguous"},
        {"rows,cols\n#N/A,8\n", "shapes.csv:2: rows must be a whole number"},
        {"rows,cols\n#8,8\n#DIV/0!,8\n", "shapes.csv:3: rows must be a whole number"},
        {"rows,cols,weight\n8,8,-1\n", "positive"},
        {"rows,cols,class\n8,8,\"two\nlines\"\n8,-8\n",
         "shapes.csv:4: cols must be a whole number"},
        {"rows,cols,dtype\n8,8,f8\n", "use f16, bf16, f32"},
        {"class,rows,cols\na,8,8\nTotal,8,8\n", "shapes.csv:3: \"Total\" looks like a row of sums"},
        {"rows,cols\n8,\"8\n", "never closed"},
    };
    for (size_t i = 0; i < KSI_COUNT(files); i++) {
        ks_workload *workload;
        assert_fails(load(files[i].text, &workload), KS_ERROR_FORMAT, files[i].cause);
        assert_null(workload);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_saving_gives_the_same_workload),
        cmocka_unit_test(a_fault_is_named_with_its_line),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}

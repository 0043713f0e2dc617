from tooltrace_pytest.extras.probes.findings import table_lines


def test_a_name_stays_text_in_markdown():
    *_, row = table_lines(("name",), [("<b>[a](b) `c` \\| @d\nnext",)], markdown=True)
    assert row == "| `` <b>[a](b) `c` \\| @d\\nnext `` |"

def test_every_op_and_whole_models_agree_with_the_reference(unit_tests):
    process, output = unit_tests
    assert process.wait(1800) == 0, output.read_text()
    assert "All tests passed" in output.read_text()

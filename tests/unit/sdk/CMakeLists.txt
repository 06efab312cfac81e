reprise_add_test(sdk abi.c decoder_test.cpp sdk_test.cpp sized_test.cpp USES Reprise::sdk)
set_target_properties(sdk_test PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF)

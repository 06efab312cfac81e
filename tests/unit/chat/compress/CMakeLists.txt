reprise_add_test(compress abi.c epochs_test.cpp host_test.cpp selection_test.cpp
  USES reprise_compress reprise_store compressors_shared)
set_target_properties(compress_test PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF)

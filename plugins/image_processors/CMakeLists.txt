reprise_add_plugin(qwen-vl qwen_vl/qwen_vl.cpp)
target_compile_options(qwen-vl_plugin PRIVATE ${REPRISE_HOT_CODE})

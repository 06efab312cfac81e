reprise_add_plugin(qwen-vl qwen_vl/qwen_vl.cpp)
target_compile_options(qwen-vl_plugin PRIVATE ${REPRISE_HOT_CODE})
reprise_add_plugin(idefics3 idefics3/idefics3.cpp)
target_compile_options(idefics3_plugin PRIVATE ${REPRISE_HOT_CODE})

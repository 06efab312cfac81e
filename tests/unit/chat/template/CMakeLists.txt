reprise_add_test(template chat_template_test.cpp USES reprise_template Threads::Threads)

add_executable(render_templates render_templates.cpp)
target_link_libraries(render_templates PRIVATE reprise_template)
target_compile_options(render_templates PRIVATE -O0)

reprise_add_test(chat chat_template_test.cpp jinja_test.cpp USES reprise_chat Threads::Threads)

add_executable(render_templates render_templates.cpp)
target_link_libraries(render_templates PRIVATE reprise_chat)
target_compile_options(render_templates PRIVATE -O0)

reprise_add_test(jinja jinja_test.cpp USES reprise_jinja Threads::Threads)

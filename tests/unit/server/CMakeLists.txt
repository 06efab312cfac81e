reprise_add_test(http http_test.cpp USES reprise_http)

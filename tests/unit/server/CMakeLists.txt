reprise_add_test(http http_test.cpp USES reprise_http)
reprise_add_test(content content_test.cpp USES reprise_server)
reprise_add_test(serving serving_test.cpp USES reprise_server)

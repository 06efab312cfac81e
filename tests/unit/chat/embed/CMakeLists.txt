reprise_add_test(embedder embedder_test.cpp USES reprise_embed)

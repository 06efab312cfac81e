reprise_add_test(bpe encoder_test.cpp readers_test.cpp USES reprise_tokenizer)

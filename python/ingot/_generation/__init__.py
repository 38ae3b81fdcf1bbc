"""Generation: a decoder's loop, with its files, its tokenizer and its sampling."""

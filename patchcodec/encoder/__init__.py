"""The choices that make a file. They are free to change: no stored file depends on them."""

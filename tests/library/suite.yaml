domain: library.py:library

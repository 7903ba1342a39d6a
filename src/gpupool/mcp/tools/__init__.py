"""The tools, by subject. A method's name, docstring and signature are what a model reads."""

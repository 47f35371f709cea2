"""`python -m keras_in2i` is `keras-in2i`."""

from keras_in2i.cli.main import main

main(prog_name="keras-in2i")

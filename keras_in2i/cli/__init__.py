"""The command line: parsing and printing only. Nothing here loads Keras before it is needed."""

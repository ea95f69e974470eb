"""The ini file: its keys, its values, and the models that it describes."""

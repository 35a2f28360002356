class InputError(ValueError):
    """Something the user gave is wrong. The message names the cause and the mend."""

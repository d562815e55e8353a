"""The error that commands show as one line."""


class InputError(Exception):
    """Something the user can mend: a file, a flag or a setting. The message names the cause."""

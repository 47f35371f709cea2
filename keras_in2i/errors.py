"""The errors that are the user's to fix. The command line prints them without a traceback."""


class In2IError(Exception):
    """Base of every error that this package raises on purpose."""


class UsageError(In2IError, ValueError):
    """The request itself is wrong: an unknown name, clashing settings, a missing input."""


class InputError(In2IError, ValueError):
    """A file or array cannot be used as it is."""


class TrainingError(In2IError, RuntimeError):
    """Training cannot go on. The last checkpoint is intact."""


class ExportError(In2IError, RuntimeError):
    """An export failed its own check and was not kept."""

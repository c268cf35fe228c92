"""The exceptions, which the C++ ones of the same names turn into."""


class Error(RuntimeError):
    """The run stopped, and can be resumed. The message says what to do next."""


class UsageError(Error, ValueError):
    """The call itself is wrong."""


class RowError(Error):
    """One row is at fault."""


# saturate's names for a run that stopped.
FatalTransportError = RowsLostError = Error

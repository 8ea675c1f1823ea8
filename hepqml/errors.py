"""The errors that hepqml raises."""


class InputError(ValueError):
    """Bad data, a bad setting or a missing program. The message names the cause."""


class DeviceError(RuntimeError):
    """IBM's service or a job failed. What was paid for is stored, and another run goes on."""

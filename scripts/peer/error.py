"""The one error type, with cnnbench's exit statuses."""

FAILED = 1
BAD_INPUT = 2
UNAVAILABLE = 3


class PeerError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

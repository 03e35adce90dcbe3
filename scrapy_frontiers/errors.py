"""Errors whose message is written for the person who runs the crawl."""


class FrontierError(Exception):
    """The crawl cannot start or go on. The message says what to change."""


class SettingError(FrontierError, ValueError):
    """A setting has a value that cannot be used."""


class StoreError(FrontierError):
    """The job cannot be read or written."""


class UnavailableError(StoreError):
    """Redis cannot be reached for now."""


class UnrestorableError(Exception):
    """A stored request cannot be rebuilt, as when its callback has been renamed."""

    def __init__(self, url: str, cause: Exception) -> None:
        self.reason = f"cannot be restored: {type(cause).__name__}: {cause}"
        super().__init__(f"The stored request for {url} {self.reason}")

__version__ = "0.1.0"

FORMAT_VERSION = 1  # of saved indexes and of pickles: see docs/storage.md


def check_format(version: int, what: str) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{what} has format version {version}, but nearwise {__version__} reads only up to {FORMAT_VERSION}: "
            "upgrade nearwise"
        )

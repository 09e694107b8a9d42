"""The product's own errors."""


class InputError(ValueError):
    """Input that cannot be used. The message is one line that names the cause; commands exit with 2."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(line.strip() for line in message.splitlines()))


class NoAnswer(RuntimeError):
    """Sound input that gave no result. The message says why; commands exit with 1."""

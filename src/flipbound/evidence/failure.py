"""What the checker raises."""


class VerificationError(Exception):
    """Evidence does not support what is claimed. The message names the step that failed."""

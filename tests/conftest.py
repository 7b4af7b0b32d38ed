import signal

import pytest


@pytest.fixture(autouse=True, scope="session")
def ctrl_c():
    """A shell's background job inherits an ignored SIGINT, under which the tests of Ctrl-C would see nothing."""
    signal.signal(signal.SIGINT, signal.default_int_handler)

import signal

import pytest


@pytest.fixture(autouse=True, scope="session")
def ctrl_c():
    """A shell's background job inherits an ignored SIGINT, under which the tests of Ctrl-C would see nothing."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """No test touches the user's own cache, nor does a process that it starts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLIPBOUND_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield

"""A text file's bytes out of gzip, bzip2, xz or zip, and back in."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from flipbound.errors import InputError, counted, listing

CHUNK = 1 << 24


class Compression(NamedTuple):
    name: str
    start: bytes  # a pattern for its first bytes
    open: Callable[[io.BytesIO], Any]
    compress: Callable[[bytes, str], bytes]  # from the content and its name


def _only_member(file: io.BytesIO) -> Any:
    archive = zipfile.ZipFile(file)
    # macOS adds hidden files of its own to every archive.
    members = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)]
    if "[Content_Types].xml" in members:
        raise InputError("is an Office file. Save it as CSV or, if it is XLSX, give it the ending .xlsx.")
    if len(members) != 1:
        held = f"{counted(len(members), 'file')} ({listing(members)})" if members else "no file"
        raise InputError(f"is a zip archive of {held}. Unpack it, and give the file that holds the table.")
    if archive.getinfo(members[0]).flag_bits & 1:
        raise InputError("needs a password. Unpack it, and give the file that holds the table.")
    return archive.open(members[0])


def _zipped(content: bytes, name: str) -> bytes:
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return out.getvalue()


COMPRESSIONS = {  # by ending. gzip's level 9 takes far longer for little
    ".gz": Compression("gzip", rb"\x1f\x8b", gzip.open, lambda content, _: gzip.compress(content, 6, mtime=0)),
    ".bz2": Compression("bzip2", rb"BZh\d1AY&SY", bz2.open, lambda content, _: bz2.compress(content)),
    ".xz": Compression("xz", rb"\xfd7zXZ\0", lzma.open, lambda content, _: lzma.compress(content)),
    ".zip": Compression("zip", rb"PK\x03\x04|PK\x05\x06", _only_member, _zipped),
}


def compression_of(raw: bytes) -> Compression | None:
    return next((each for each in COMPRESSIONS.values() if re.match(each.start, raw)), None)


def expanded(name: str, raw: bytes, size: int = CHUNK) -> Iterator[bytes]:
    """Yield the content in pieces of this size, whether it is compressed or not."""
    compression = compression_of(raw)
    try:
        with compression.open(io.BytesIO(raw)) if compression else io.BytesIO(raw) as stream:
            yield from iter(partial(stream.read, size), b"")
    except InputError as error:
        raise InputError(f"{name} {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # each library has errors of its own
        assert compression is not None
        raise InputError(f"{name} is a damaged {compression.name} file ({error}). Copy or compress it again.") from None

"""File locks that end with their process."""

import os
import sys

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

# Windows locks stop others from reading the locked bytes, so lock one that no file has.
_WINDOWS_LOCK_OFFSET = 2**31 - 2


def lock(descriptor: int, *, wait: bool, shared: bool = False) -> bool:
    """Lock the open file until it is closed. Without `wait`, returns False if it is taken."""
    if sys.platform == "win32":
        os.lseek(descriptor, _WINDOWS_LOCK_OFFSET, os.SEEK_SET)
        try:
            msvcrt.locking(descriptor, msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
        except OSError:
            if wait:
                raise
            return False
        finally:
            os.lseek(descriptor, 0, os.SEEK_SET)
        return True
    try:
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(descriptor, mode | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True

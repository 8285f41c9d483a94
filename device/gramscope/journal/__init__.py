"""What a device keeps in its state folder. A result is here, fsynced, before anyone hears of it."""

from gramscope.journal.database import DiskFullError, JournalError
from gramscope.journal.journal import Journal

__all__ = ["DiskFullError", "Journal", "JournalError"]

"""Failures that a user can act on. Each message names the cause and the remedy."""


class GramscopeError(Exception):
    """The command line prints these without a traceback."""


class ImageError(GramscopeError, ValueError):
    """One image can't be read or classified; others still can."""


class BundleError(GramscopeError):
    """A model file is missing, damaged, too new or fails its self-test."""


class RuntimeUnavailableError(GramscopeError):
    """An inference runtime is not installed or can't run this network."""

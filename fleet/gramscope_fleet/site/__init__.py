"""A site: one broker, one signing key and the devices enrolled with them."""

from gramscope_fleet.site.site import Site, SiteError

__all__ = ["Site", "SiteError"]

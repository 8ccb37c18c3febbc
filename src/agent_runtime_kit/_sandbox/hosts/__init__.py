"""The hosts that an offline task may reach all the same."""

from .allowed import AllowedHosts
from .entries import Entry, checked_hosts
from .variables import CA_VARIABLES

__all__ = ["CA_VARIABLES", "AllowedHosts", "Entry", "checked_hosts"]

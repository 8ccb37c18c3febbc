"""The hosts that an offline task may reach all the same."""

from .allowed import AllowedHosts
from .entries import checked_hosts, parse_entries
from .variables import CA_VARIABLES

__all__ = ["CA_VARIABLES", "AllowedHosts", "checked_hosts", "parse_entries"]

"""The vendors' processes: leased, kept warm and ended."""

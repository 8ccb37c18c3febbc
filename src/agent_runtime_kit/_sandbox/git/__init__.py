"""Git in a sandbox: each repository's `.git` is a private folder, kept in step with the real one.

`private.py` holds the whole way. All that a command can write is untrusted here: files are read
through `folder.py`, and git never runs in a private folder.
"""

from .layout import GitLayout, find_git_layout

__all__ = ["GitLayout", "find_git_layout"]

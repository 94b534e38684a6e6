"""The files that a new project starts with."""

from pathlib import Path

# A wheel holds a copy of the checkout's own files. An editable install uses them where they are.
_PACKAGED = Path(__file__).parent / "template"
TEMPLATE = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2]
EARLIER = Path(__file__).parent / "earlier"
"""For each earlier version, those of its files that have changed since."""

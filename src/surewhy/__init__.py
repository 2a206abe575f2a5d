"""Explain any model's predictions, and say how far each explanation can be trusted."""

import lazy_loader

# The names in __init__.pyi load on first use, so that `import surewhy` and `--help` stay quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Checks on whether an explanation, or a piece of recourse advice, can be trusted."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

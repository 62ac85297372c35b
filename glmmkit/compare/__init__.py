"""Cross-checks of the methods on one model, and simulation studies."""

import sys
from types import ModuleType
from typing import Any


class _Package(ModuleType):
    """Importing this package binds `glmmkit.compare`, which must still serve as the function."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        from glmmkit.compare.methods.comparison import compare

        return compare(*arguments, **options)


sys.modules[__name__].__class__ = _Package

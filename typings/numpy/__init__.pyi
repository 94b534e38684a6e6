# With the overloads of NumPy 2.6's own stubs, mypy takes seconds for each line of nested indexing.
# These keep arrays apart from other types, and leave what is computed from them untyped.
from typing import Any

class ndarray:
    def __getattr__(self, name: str) -> Any: ...
    def _any(self, *operands: Any) -> Any: ...

    __getitem__ = __setitem__ = __len__ = __iter__ = __contains__ = __neg__ = __invert__ = _any
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __and__ = __or__ = __xor__ = _any
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _any
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rpow__ = _any
    __lshift__ = __rshift__ = __matmul__ = _any

random: Any

def __getattr__(name: str) -> Any: ...

"""What a model is: layers, architectures, search, tokenizer and the model folder.

Tensor shapes are written with these letters throughout:

    B  sentences in the batch     S  source positions     D  model width       V  vocabulary size
    K  beams of a sentence        T  target positions     H  attention heads   L  layers
    N  results of a sentence      Q  queries              M  keys (the memory that the queries read)

For a reader, Q is the question and S the passage.
"""

from zoo import presets as presets
from zoo.lazy import lazy_attributes

_MODULES = {
    "Architecture": "catalog",
    "ZooError": "errors",
    "architectures": "catalog",
    "build": "catalog",
    "load": "loading",
    "import_model": "copies",
    "register": "catalog",
    "shrink": "copies",
}
__all__ = list(_MODULES)
__getattr__ = lazy_attributes(__name__, _MODULES)

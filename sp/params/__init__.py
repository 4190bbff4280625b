"""Parameters: values that are supplied when a pipeline runs."""

from sp.params.declaring import param
from sp.params.values import adopt, handed_out, hide

__all__ = ["adopt", "handed_out", "hide", "param"]

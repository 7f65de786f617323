"""Cuts a model at its recurrent layers, into kernel launches and the TensorRT networks between them."""

from .assembly import Partition, partition
from .segments import Segment

__all__ = ["Partition", "Segment", "partition"]
